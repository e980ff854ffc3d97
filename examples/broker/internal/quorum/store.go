package quorum

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"slices"
	"time"

	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"go.etcd.io/bbolt"

	"github.com/sluice/sluice/examples/broker/internal/durable"
)

// A store is raft-boltdb with checksums, since bbolt has none for its data.
type store struct {
	*raftboltdb.BoltStore

	// witness is a file with an index that the log has reached. Without it, a log that had lost its
	// end would look whole, and brokers would delete the topics that it no longer mentions.
	witness string
}

func openBolt(path string, readOnly bool) (*raftboltdb.BoltStore, error) {
	return raftboltdb.New(raftboltdb.Options{Path: path, BoltOptions: &bbolt.Options{Timeout: time.Second, ReadOnly: readOnly}})
}

// withSum appends a checksum of value and of what it is stored with.
func withSum(value []byte, with ...[]byte) []byte {
	sum := crc32.ChecksumIEEE(value)
	for _, part := range with {
		sum = crc32.Update(sum, crc32.IEEETable, part)
	}
	return binary.BigEndian.AppendUint32(slices.Clip(value), sum)
}

func withoutSum(stored []byte, with ...[]byte) (value []byte, ok bool) {
	value = stored[:max(len(stored)-crc32.Size, 0)]
	return value, slices.Equal(stored, withSum(value, with...))
}

func headerOf(index uint64, entry *raft.Log) []byte {
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64([]byte{byte(entry.Type)}, index), entry.Term)
}

func (s *store) StoreLog(entry *raft.Log) error { return s.StoreLogs([]*raft.Log{entry}) }

func (s *store) StoreLogs(entries []*raft.Log) error {
	summed := make([]*raft.Log, len(entries))
	for i, entry := range entries {
		summed[i] = new(*entry)
		summed[i].Extensions = withSum(entry.Extensions, headerOf(entry.Index, entry), entry.Data)
	}
	if err := s.BoltStore.StoreLogs(summed); err != nil || len(entries) == 0 {
		return err
	}
	// It needs no sync, and may fail: an old or torn one only notices less. It is padded and not
	// truncated, which would make ext4 flush it.
	if file, err := os.OpenFile(s.witness, os.O_WRONLY|os.O_CREATE, 0o644); err == nil {
		_, _ = fmt.Fprintf(file, "%-64s", durable.Encode(entries[len(entries)-1].Index))
		_ = file.Close()
	}
	return nil
}

func (s *store) GetLog(index uint64, entry *raft.Log) error {
	if err := s.BoltStore.GetLog(index, entry); err != nil {
		return err
	}
	extensions, ok := withoutSum(entry.Extensions, headerOf(index, entry), entry.Data)
	if entry.Extensions = extensions; !ok || entry.Index != index {
		return fmt.Errorf("entry %d does not match its checksum", index)
	}
	return nil
}

// DeleteRange removes old entries, or the newest if a leader has overruled them.
func (s *store) DeleteRange(first, last uint64) error {
	end, err := s.LastIndex()
	if err == nil && last >= end {
		err = durable.WriteFile(s.witness, durable.Encode(max(first, 1)-1))
	}
	if err != nil {
		return err
	}
	return s.BoltStore.DeleteRange(first, last)
}

func (s *store) Set(key, value []byte) error { return s.BoltStore.Set(key, withSum(value, key)) }

func (s *store) Get(key []byte) ([]byte, error) {
	stored, err := s.BoltStore.Get(key)
	if err != nil {
		return nil, err
	}
	value, ok := withoutSum(stored, key)
	if !ok {
		return nil, fmt.Errorf("%s does not match its checksum", key)
	}
	return value, nil
}

func (s *store) SetUint64(key []byte, value uint64) error {
	return s.Set(key, binary.BigEndian.AppendUint64(nil, value))
}

func (s *store) GetUint64(key []byte) (uint64, error) {
	value, err := s.Get(key)
	if err != nil {
		return 0, err
	}
	if len(value) != 8 {
		return 0, errors.New("a stored number has the wrong length")
	}
	return binary.BigEndian.Uint64(value), nil
}
