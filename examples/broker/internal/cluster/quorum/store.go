package quorum

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/go-msgpack/v2/codec"
	"github.com/hashicorp/raft"
	"go.etcd.io/bbolt"

	"github.com/sluice/sluice/examples/broker/internal/storage/durable"
)

// The buckets and the encoding are those of hashicorp/raft-boltdb.
var (
	logBucket    = []byte("logs")
	stableBucket = []byte("conf")
	entryFormat  = newEntryFormat()
)

func newEntryFormat() *codec.MsgpackHandle {
	format := new(codec.MsgpackHandle)
	format.TimeNotBuiltin = true
	return format
}

// A store keeps Raft's log, term and vote in bbolt. It adds checksums, since bbolt has none for its data.
type store struct {
	db *bbolt.DB
	stableValues

	// witness is a file with an index that the log has reached. Without it, a log that had lost its
	// end would look whole, and brokers would delete the topics that it no longer mentions.
	witness string

	// onWrite, if set, is told how long each transaction took.
	onWrite func(time.Duration)

	writeMu   sync.Mutex
	overruled uint64 // the first entry that the next StoreLogs replaces, or 0
	failed    uint64 // the first entry of a write that failed and may yet have been stored, or 0
}

// openStore writes nothing to a database that exists.
func openStore(path string, readOnly bool) (*store, error) {
	db, err := bbolt.Open(path, 0o600, &bbolt.Options{Timeout: time.Second, ReadOnly: readOnly})
	if err != nil {
		return nil, err
	}
	return &store{db: db}, nil
}

func (s *store) Close() error { return s.db.Close() }

// update commits a change of about size bytes, and with it the term and the vote. The caller holds writeMu.
func (s *store) update(size int, change func(log *bbolt.Bucket) error) error {
	values, began := s.unsaved(), time.Now()
	err := durable.Device.Commit(s.roomNeeded(size), func() error {
		return s.db.Update(func(tx *bbolt.Tx) error {
			log, logErr := tx.CreateBucketIfNotExists(logBucket)
			stable, stableErr := tx.CreateBucketIfNotExists(stableBucket)
			if err := cmp.Or(logErr, stableErr); err != nil {
				return err
			}
			for key, value := range values {
				if err := stable.Put([]byte(key), withSum(value, []byte(key))); err != nil {
					return err
				}
			}
			return change(log)
		})
	})
	if err != nil {
		return fmt.Errorf("writing to %s: %w", s.db.Path(), err)
	}
	s.markSaved(values)
	if s.onWrite != nil {
		s.onWrite(time.Since(began))
	}
	return nil
}

// flush returns once the term and the vote are on the disk.
func (s *store) flush() error {
	if len(s.unsaved()) == 0 { // so that a heartbeat does not wait for a write of entries
		return nil
	}
	s.writeMu.Lock()
	defer s.writeMu.Unlock()
	if len(s.unsaved()) == 0 {
		return nil
	}
	return s.update(0, func(*bbolt.Bucket) error { return nil })
}

func (s *store) view(bucket []byte, read func(*bbolt.Bucket) error) error {
	return s.db.View(func(tx *bbolt.Tx) error {
		found := tx.Bucket(bucket)
		if found == nil {
			return fmt.Errorf("the bucket %q is missing", bucket)
		}
		return read(found)
	})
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
	return slices.Concat([]byte{byte(entry.Type)}, encodeNumber(index), encodeNumber(entry.Term))
}

func encodeNumber(n uint64) []byte { return binary.BigEndian.AppendUint64(nil, n) }

func decodeNumber(encoded []byte) (uint64, error) {
	if len(encoded) != 8 {
		return 0, errors.New("a stored number has the wrong length")
	}
	return binary.BigEndian.Uint64(encoded), nil
}

func (s *store) FirstIndex() (uint64, error) { return s.indexAt((*bbolt.Cursor).First) }

func (s *store) LastIndex() (uint64, error) { return s.indexAt((*bbolt.Cursor).Last) }

func (s *store) indexAt(end func(*bbolt.Cursor) (key, value []byte)) (index uint64, err error) {
	err = s.view(logBucket, func(log *bbolt.Bucket) (err error) {
		if key, _ := end(log.Cursor()); key != nil {
			index, err = decodeNumber(key)
		}
		return err
	})
	return index, err
}

func (s *store) GetLog(index uint64, entry *raft.Log) error {
	return s.view(logBucket, func(log *bbolt.Bucket) error {
		encoded := log.Get(encodeNumber(index))
		if encoded == nil {
			return raft.ErrLogNotFound
		}
		*entry = raft.Log{}
		if err := codec.NewDecoder(bytes.NewReader(encoded), entryFormat).Decode(entry); err != nil {
			return err
		}
		extensions, ok := withoutSum(entry.Extensions, headerOf(index, entry), entry.Data)
		if !ok || entry.Index != index {
			return fmt.Errorf("entry %d does not match its checksum", index)
		}
		entry.Extensions = extensions
		return nil
	})
}

func (s *store) StoreLog(entry *raft.Log) error { return s.StoreLogs([]*raft.Log{entry}) }

func (s *store) StoreLogs(entries []*raft.Log) error {
	if len(entries) == 0 {
		return nil
	}
	s.writeMu.Lock()
	defer s.writeMu.Unlock()
	size := 0
	for _, entry := range entries {
		size += len(entry.Data)
	}
	cut := cmp.Or(s.overruled, s.failed)
	s.overruled = 0
	end, err := s.LastIndex()
	if err != nil {
		return err
	}
	err = s.update(size, func(log *bbolt.Bucket) error {
		if cut != 0 {
			if err := deleteEntries(log, cut, maxCount); err != nil {
				return err
			}
		}
		return putEntries(log, entries)
	})
	if err != nil {
		if s.failed == 0 && entries[0].Index > end {
			s.failed = entries[0].Index
		}
		return err
	}
	s.failed = 0
	_ = s.writeWitness(entries[len(entries)-1].Index, false) // an old or torn one only notices less
	return nil
}

func putEntries(log *bbolt.Bucket, entries []*raft.Log) error {
	for _, entry := range entries {
		summed := *entry
		summed.Extensions = withSum(entry.Extensions, headerOf(entry.Index, entry), entry.Data)
		var encoded []byte
		if err := codec.NewEncoderBytes(&encoded, entryFormat).Encode(&summed); err != nil {
			return err
		}
		if err := log.Put(encodeNumber(entry.Index), encoded); err != nil {
			return err
		}
	}
	return nil
}

func deleteEntries(log *bbolt.Bucket, first, last uint64) error {
	var keys [][]byte // a cursor can skip a key after a deletion
	cursor, end := log.Cursor(), encodeNumber(last)
	for key, _ := cursor.Seek(encodeNumber(first)); key != nil && bytes.Compare(key, end) <= 0; key, _ = cursor.Next() {
		keys = append(keys, key)
	}
	for _, key := range keys {
		if err := log.Delete(key); err != nil {
			return err
		}
	}
	return nil
}

// DeleteRange removes old entries, or the newest if a leader has overruled them. Those go only in
// the transaction that replaces them: if that failed after they had gone, Raft would look for them for ever.
func (s *store) DeleteRange(first, last uint64) error {
	s.writeMu.Lock()
	defer s.writeMu.Unlock()
	end, err := s.LastIndex()
	if err != nil {
		return err
	}
	if last < end && (s.failed == 0 || last+1 < s.failed) {
		return s.update(0, func(log *bbolt.Bucket) error { return deleteEntries(log, first, last) })
	}
	if err := s.writeWitness(max(first, 1)-1, true); err != nil {
		return err
	}
	s.overruled = max(first, 1)
	return nil
}

// writeWitness overwrites in place, which needs no room on the disk.
func (s *store) writeWitness(index uint64, synced bool) error {
	if s.witness == "" {
		return nil
	}
	file, err := os.OpenFile(s.witness, os.O_WRONLY|os.O_CREATE, 0o644)
	if err != nil {
		return err
	}
	_, err = durable.Device.WriteAt(file, fmt.Appendf(nil, "%-64s", durable.Encode(index)), 0)
	if err == nil && synced {
		err = durable.Device.Sync(file)
	}
	return errors.Join(err, file.Close())
}
