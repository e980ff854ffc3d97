package quorum

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc64"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"github.com/sluice/sluice/examples/broker/internal/storage/durable"
)

const (
	keptSnapshots = 2

	metaName  = "meta.json"
	stateName = "state.bin"

	// ignoredSuffix marks a snapshot that is unfinished, or has been set aside.
	ignoredSuffix = ".tmp"
)

// snapshotFiles is a raft.SnapshotStore in the format of Raft's own. That one makes a file whenever
// it is opened, which a full disk can refuse.
type snapshotFiles struct {
	dir     string
	writeMu sync.Mutex
}

type snapshotMeta struct {
	raft.SnapshotMeta
	CRC      []byte
	SeatsCRC []byte `json:",omitempty"`
}

// seatsChecksum is nil for the founders, whose ids and addresses check each other.
func seatsChecksum(meta *raft.SnapshotMeta) []byte {
	if meta.ConfigurationIndex == 1 {
		return nil
	}
	return checksum(append(raft.EncodeConfiguration(meta.Configuration), encodeNumber(meta.ConfigurationIndex)...))
}

func checksum(state []byte) []byte {
	return encodeNumber(crc64.Checksum(state, crc64.MakeTable(crc64.ECMA)))
}

// A snapshotName is a snapshot's directory, and the position that its name gives.
type snapshotName struct {
	id string
	at position
}

// names returns the newest first.
func (f *snapshotFiles) names() (names []snapshotName, err error) {
	entries, err := os.ReadDir(f.dir)
	for _, entry := range entries {
		name := snapshotName{id: entry.Name()}
		_, err := fmt.Sscanf(name.id, "%d-%d-", &name.at.Term, &name.at.Index)
		if err == nil && !strings.HasSuffix(name.id, ignoredSuffix) {
			names = append(names, name)
		}
	}
	slices.SortFunc(names, func(a, b snapshotName) int {
		return cmp.Or(cmp.Compare(b.at.Index, a.at.Index), cmp.Compare(b.id, a.id))
	})
	return names, err
}

func (f *snapshotFiles) meta(id string) (*snapshotMeta, error) {
	encoded, err := os.ReadFile(filepath.Join(f.dir, id, metaName))
	if err != nil {
		return nil, err
	}
	meta := new(snapshotMeta)
	return meta, json.Unmarshal(encoded, meta)
}

func (f *snapshotFiles) List() (metas []*raft.SnapshotMeta, err error) {
	names, err := f.names()
	for _, name := range names {
		if meta, err := f.meta(name.id); err == nil { // or it has just been removed
			metas = append(metas, &meta.SnapshotMeta)
		}
	}
	return metas, err
}

func (f *snapshotFiles) Open(id string) (*raft.SnapshotMeta, io.ReadCloser, error) {
	meta, err := f.meta(id)
	if err != nil {
		return nil, nil, err
	}
	state, err := os.ReadFile(filepath.Join(f.dir, id, stateName))
	if err != nil {
		return nil, nil, err
	}
	sumsMatch := bytes.Equal(meta.CRC, checksum(state)) && bytes.Equal(meta.SeatsCRC, seatsChecksum(&meta.SnapshotMeta))
	if meta.ID != id || meta.Size != int64(len(state)) || !sumsMatch {
		return nil, nil, fmt.Errorf("snapshot %s does not match its checksum", id)
	}
	return &meta.SnapshotMeta, io.NopCloser(bytes.NewReader(state)), nil
}

func (f *snapshotFiles) Create(
	version raft.SnapshotVersion, index, term uint64, voters raft.Configuration, votersIndex uint64, _ raft.Transport,
) (raft.SnapshotSink, error) {
	return &fileSink{files: f, meta: raft.SnapshotMeta{
		Version: version, ID: fmt.Sprintf("%d-%d-%d", term, index, time.Now().UnixMilli()), Index: index, Term: term,
		Configuration: voters, ConfigurationIndex: votersIndex,
	}}, nil
}

// A fileSink writes nothing until it is closed.
type fileSink struct {
	bytes.Buffer
	files *snapshotFiles
	meta  raft.SnapshotMeta
}

func (s *fileSink) ID() string    { return s.meta.ID }
func (s *fileSink) Cancel() error { return nil }

func (s *fileSink) Close() error {
	f := s.files
	f.writeMu.Lock()
	defer f.writeMu.Unlock()
	scratch := filepath.Join(f.dir, "writing"+ignoredSuffix)
	if err := s.writeTo(scratch); err != nil {
		return errors.Join(err, os.RemoveAll(scratch))
	}
	if err := os.Rename(scratch, filepath.Join(f.dir, s.meta.ID)); err != nil {
		return err
	}
	if err := durable.Sync(f.dir); err != nil {
		return err
	}
	names, err := f.names()
	for _, old := range names[min(keptSnapshots, len(names)):] {
		err = errors.Join(err, os.RemoveAll(filepath.Join(f.dir, old.id)))
	}
	return err
}

func (s *fileSink) writeTo(dir string) error {
	s.meta.Size = int64(s.Len())
	meta, err := json.Marshal(snapshotMeta{s.meta, checksum(s.Bytes()), seatsChecksum(&s.meta)})
	if err != nil {
		return err
	}
	if err := durable.Device.MkdirAll(dir); err != nil {
		return err
	}
	if err := os.Chmod(dir, 0o700); err != nil { // the state has users' keys in it
		return err
	}
	if err := durable.WriteFile(filepath.Join(dir, stateName), s.Bytes()); err != nil {
		return err
	}
	return durable.WriteFile(filepath.Join(dir, metaName), meta)
}
