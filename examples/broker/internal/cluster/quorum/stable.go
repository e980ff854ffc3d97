package quorum

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"sync"

	"go.etcd.io/bbolt"
)

const termKey, voteTermKey = "CurrentTerm", "LastVoteTerm"

// stableKeys is all that Raft stores besides its log.
var stableKeys = []string{termKey, voteTermKey, "LastVoteCand"}

// errNoValue has the text that Raft looks for.
var errNoValue = errors.New("not found")

// stableValues is the raft.StableStore. A change waits in memory for the next transaction, and the
// transport has the store flushed before anything leaves the voter. A vote then costs one
// transaction in place of three, and a failed write loses a message where Raft would panic.
type stableValues struct {
	mu             sync.Mutex
	saved, changed map[string][]byte
}

func (v *stableValues) load(stable *bbolt.Bucket) error {
	values := map[string][]byte{}
	for _, key := range stableKeys {
		stored := stable.Get([]byte(key))
		if stored == nil {
			continue
		}
		value, ok := withoutSum(stored, []byte(key))
		if !ok {
			return fmt.Errorf("%s does not match its checksum", key)
		}
		values[key] = bytes.Clone(value)
	}
	v.markSaved(values)
	return nil
}

func (v *stableValues) Set(key, value []byte) error {
	v.mu.Lock()
	defer v.mu.Unlock()
	if _, pending := v.changed[string(key)]; !pending && bytes.Equal(v.saved[string(key)], value) {
		return nil
	}
	if v.changed == nil {
		v.changed = map[string][]byte{}
	}
	v.changed[string(key)] = bytes.Clone(value)
	return nil
}

func (v *stableValues) Get(key []byte) ([]byte, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if value, ok := v.changed[string(key)]; ok {
		return value, nil
	}
	if value, ok := v.saved[string(key)]; ok {
		return value, nil
	}
	return nil, errNoValue
}

func (v *stableValues) SetUint64(key []byte, value uint64) error {
	return v.Set(key, encodeNumber(value))
}

func (v *stableValues) GetUint64(key []byte) (uint64, error) {
	value, err := v.Get(key)
	if err != nil {
		return 0, err
	}
	return decodeNumber(value)
}

// savedTerm returns the term that is on the disk, or 0.
func (v *stableValues) savedTerm() uint64 {
	v.mu.Lock()
	defer v.mu.Unlock()
	term, _ := decodeNumber(v.saved[termKey])
	return term
}

func (v *stableValues) unsaved() map[string][]byte {
	v.mu.Lock()
	defer v.mu.Unlock()
	return maps.Clone(v.changed)
}

func (v *stableValues) markSaved(values map[string][]byte) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.saved == nil {
		v.saved = map[string][]byte{}
	}
	for key, value := range values {
		v.saved[key] = value
		if bytes.Equal(v.changed[key], value) {
			delete(v.changed, key)
		}
	}
}
