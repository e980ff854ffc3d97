package controller

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"sort"
	"sync"

	"github.com/hashicorp/raft"

	"github.com/sluice/sluice/examples/broker/internal/cluster/metadata"
)

const (
	// A node that is further behind than this many commands or bytes is sent a snapshot.
	maxRecent      = 4096
	maxRecentBytes = 8 << 20

	// updateBytes is about the most that one Update carries.
	updateBytes = 1 << 20
)

// An Entry is a committed command, still encoded.
type Entry struct {
	Version int64
	Command json.RawMessage
}

// ApplyTo returns the next image. An entry that cannot be read changes nothing, on every node alike.
func (e Entry) ApplyTo(image *metadata.Image) (*metadata.Image, metadata.Result) {
	var command metadata.Command
	if err := json.Unmarshal(e.Command, &command); err != nil {
		command = metadata.Command{}
	}
	return image.Apply(e.Version, &command)
}

// replicatedLog is the raft.FSM. It also keeps the latest commands for nodes to fetch.
type replicatedLog struct {
	reached func(level int) // is told each image's feature level before anyone can see it

	mu          sync.Mutex
	current     *metadata.Image
	recent      []Entry // every command after version floor
	recentBytes int
	floor       int64
	changed     chan struct{} // closed and replaced with each version

	encodedMu      sync.Mutex
	encoded        []byte // the snapshot that nodes are being sent
	encodedVersion int64
}

func newReplicatedLog() *replicatedLog {
	return &replicatedLog{reached: func(int) {}, current: new(metadata.Image), changed: make(chan struct{})}
}

func (l *replicatedLog) image() *metadata.Image {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.current
}

func (l *replicatedLog) publish(image *metadata.Image) {
	close(l.changed)
	l.current, l.changed = image, make(chan struct{})
}

func (l *replicatedLog) Apply(committed *raft.Log) any {
	entry := Entry{Version: int64(committed.Index), Command: committed.Data}
	if !json.Valid(entry.Command) {
		entry.Command = []byte("{}") // or no Update that held it could be encoded
	}
	next, result := entry.ApplyTo(l.image())
	l.reached(next.Level())
	l.mu.Lock()
	defer l.mu.Unlock()
	l.recent, l.recentBytes = append(l.recent, entry), l.recentBytes+len(entry.Command)
	for len(l.recent) > maxRecent || l.recentBytes > maxRecentBytes {
		l.floor, l.recentBytes = l.recent[0].Version, l.recentBytes-len(l.recent[0].Command)
		l.recent[0], l.recent = Entry{}, l.recent[1:]
	}
	l.publish(next)
	return result
}

// StoreConfiguration wakes the nodes that wait for an update, so that they hear of the new voters.
func (l *replicatedLog) StoreConfiguration(uint64, raft.Configuration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.publish(l.current)
}

func (l *replicatedLog) Snapshot() (raft.FSMSnapshot, error) { return snapshot{l.image()}, nil }

func (*replicatedLog) CheckSnapshot(encoded []byte) error {
	_, err := metadata.Decode(bytes.NewReader(encoded))
	return err
}

func (l *replicatedLog) Restore(from io.ReadCloser) error {
	image, err := metadata.Decode(from)
	if err != nil {
		return err
	}
	l.reached(image.Level())
	l.mu.Lock()
	defer l.mu.Unlock()
	l.recent, l.recentBytes, l.floor = nil, 0, image.Version
	l.publish(image)
	return nil
}

type snapshot struct{ image *metadata.Image }

func (s snapshot) Persist(sink raft.SnapshotSink) error {
	if err := s.image.Encode(sink); err != nil {
		return errors.Join(err, sink.Cancel())
	}
	return sink.Close()
}

func (snapshot) Release() {}

// after returns the next commands, and a channel that is closed when there are more. It reports
// false if the node needs a snapshot first.
func (l *replicatedLog) after(version int64) (entries []Entry, changed <-chan struct{}, ok bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if version == 0 || version < l.floor {
		return nil, nil, false
	}
	size := 0
	for _, entry := range l.recent[sort.Search(len(l.recent), func(i int) bool { return l.recent[i].Version > version }):] {
		if size += len(entry.Command); size > updateBytes && entries != nil {
			break
		}
		entries = append(entries, entry)
	}
	return entries, l.changed, true
}

// chunk continues the snapshot that a node is fetching, or starts another if that one is gone.
// One encoding serves every node for as long as the recent commands follow on from it.
func (l *replicatedLog) chunk(version int64, offset int) (*Chunk, error) {
	l.encodedMu.Lock()
	defer l.encodedMu.Unlock()
	if version != l.encodedVersion || offset <= 0 || offset >= len(l.encoded) {
		offset = 0
		if _, _, usable := l.after(l.encodedVersion); !usable {
			var buffer bytes.Buffer
			image := l.image()
			if err := image.Encode(&buffer); err != nil {
				return nil, err
			}
			l.encoded, l.encodedVersion = buffer.Bytes(), image.Version
		}
	}
	end := min(offset+updateBytes, len(l.encoded))
	return &Chunk{Version: l.encodedVersion, Offset: offset, Data: l.encoded[offset:end], Last: end == len(l.encoded)}, nil
}
