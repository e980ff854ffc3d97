package quorum

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"sync"

	"github.com/hashicorp/raft"
)

const (
	// MaxSnapshotBytes is above what the most topics, with the longest names and every setting, come to.
	MaxSnapshotBytes = 256 << 20

	chunkBytes = 256 << 10
)

type snapshotChunk struct {
	Of     raft.InstallSnapshotRequest
	Offset int64
	Data   []byte
}

// incomingSnapshot gathers chunks. Raft is given only a whole snapshot, since its main loop would
// otherwise wait on a sender that had died.
type incomingSnapshot struct {
	mu          sync.Mutex
	term, index uint64
	data        []byte
}

func (t *transport) InstallSnapshot(
	_ raft.ServerID, at raft.ServerAddress,
	req *raft.InstallSnapshotRequest, resp *raft.InstallSnapshotResponse, data io.Reader,
) error {
	to, buffer, timeout := t.remoteAt(at), make([]byte, chunkBytes), t.writeTimeout(int(req.Size))
	for offset := int64(0); offset < req.Size; offset += chunkBytes {
		chunk := snapshotChunk{Of: *req, Offset: offset, Data: buffer[:min(chunkBytes, req.Size-offset)]}
		if _, err := io.ReadFull(data, chunk.Data); err != nil {
			return err
		}
		attempt := func() error { return send(t, installChunk, to, logLane, timeout, &chunk, resp) }
		if err := t.persist(to, req.Term, attempt); err != nil {
			return err
		}
	}
	return nil
}

// receiveChunk answers all but the last chunk with nil.
func (t *transport) receiveChunk(ctx context.Context, chunk *snapshotChunk) (*raft.InstallSnapshotResponse, error) {
	if err := t.check(&chunk.Of); err != nil {
		return nil, err
	}
	barred, err := t.guard.admit(ctx)
	if err != nil {
		return nil, err
	}
	if chunk.Of.Term < barred {
		return &raft.InstallSnapshotResponse{Term: barred}, nil
	}
	whole, err := t.incoming.add(chunk)
	if whole == nil {
		return nil, err
	}
	// Raft would go back to a snapshot that came late or twice, and then miss the entries after it.
	if r := t.raft.Load(); chunk.Of.LastLogIndex <= r.AppliedIndex() {
		return &raft.InstallSnapshotResponse{Term: r.CurrentTerm(), Success: true}, nil
	}
	if err := t.fsm.CheckSnapshot(whole); err != nil {
		return nil, err
	}
	defer t.regroup()
	return deliver[raft.InstallSnapshotResponse](ctx, t, raft.RPC{Command: &chunk.Of, Reader: bytes.NewReader(whole)})
}

func (s *incomingSnapshot) add(chunk *snapshotChunk) (whole []byte, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if chunk.Offset == 0 {
		s.term, s.index, s.data = chunk.Of.Term, chunk.Of.LastLogIndex, nil
	}
	switch {
	case chunk.Of.Size > MaxSnapshotBytes:
		return nil, fmt.Errorf("the snapshot has %d bytes and the limit is %d", chunk.Of.Size, MaxSnapshotBytes)
	case len(chunk.Data) == 0 || chunk.Offset+int64(len(chunk.Data)) > chunk.Of.Size:
		return nil, fmt.Errorf("a chunk of %d bytes at byte %d is no part of a snapshot of %d", len(chunk.Data), chunk.Offset, chunk.Of.Size)
	case chunk.Of.Term != s.term || chunk.Of.LastLogIndex != s.index || chunk.Offset != int64(len(s.data)):
		return nil, fmt.Errorf("the chunk at byte %d does not continue the snapshot being received", chunk.Offset)
	}
	if s.data = append(s.data, chunk.Data...); int64(len(s.data)) >= chunk.Of.Size {
		whole, s.data = s.data, nil
	}
	return whole, nil
}
