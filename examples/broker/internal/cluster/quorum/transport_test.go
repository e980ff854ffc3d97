package quorum

import (
	"context"
	"io"
	"sync/atomic"
	"testing"

	"github.com/hashicorp/raft"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// The other voter accepts one request, elects a new leader, and only then is that reply delivered.
func TestAnEarlierReplyDoesNotConfirmALeader(t *testing.T) {
	type call struct {
		heartbeat bool
		term      chan uint64
	}
	var holding atomic.Bool
	calls := make(chan call, 16)
	v := startLeader(t, func(ctx context.Context, req *raft.AppendEntriesRequest) (*raft.AppendEntriesResponse, error) {
		term := req.Term
		if holding.Load() {
			c := call{isHeartbeat(req), make(chan uint64, 1)}
			calls <- c
			select {
			case term = <-c.term:
			case <-ctx.Done():
			}
		}
		return &raft.AppendEntriesResponse{Term: term, Success: term == req.Term}, nil
	})
	require.NoError(t, v.Apply([]byte("{}"), 0).Error())
	term := v.CurrentTerm()
	holding.Store(true)
	v.Apply([]byte("{}"), 0)
	early := <-calls

	confirmed := make(chan error, 1)
	go func() { confirmed <- v.ConfirmLeader() }()
	require.True(t, (<-calls).heartbeat, "it is held for good")
	early.term <- term
	v.Apply([]byte("{}"), 0)
	(<-calls).term <- term + 1
	require.Error(t, <-confirmed)
}

func TestALeaderIsConfirmed(t *testing.T) {
	require.NoError(t, startLeader(t, accept).ConfirmLeader())
}

type slowMachine struct {
	machine
	restoring chan struct{}
}

func (m *slowMachine) Restore(io.ReadCloser) error {
	m.restoring <- struct{}{}
	<-m.restoring
	return nil
}

func TestAHeartbeatIsAnsweredAtOnceAndChangesRaftOnlyInItsMainLoop(t *testing.T) {
	slow := &slowMachine{restoring: make(chan struct{})}
	v := &voter{t: t}
	v.open("", slow)
	installed := make(chan error, 1)
	go func() { installed <- v.receive(v.snapshot(asItIs)) }()
	<-slow.restoring

	require.NoError(t, v.receive(v.heartbeat(v.CurrentTerm())))
	assert.Zero(t, v.LastContact())
	slow.restoring <- struct{}{}
	require.NoError(t, <-installed)

	before := v.LastContact()
	require.NoError(t, v.receive(v.heartbeat(v.CurrentTerm())))
	eventually(t, "Raft has had a heartbeat", func() bool { return v.LastContact().After(before) })
}

func TestAFollowerGoesOnFromASnapshotThatOverrulesItsLog(t *testing.T) {
	v := startVoter(t, "")
	for range 5 { // entries 2 to 11, of term 1
		require.NoError(t, v.receive(v.entries(func(r *raft.AppendEntriesRequest) { r.LeaderCommitIndex = 0 })))
	}
	overruling := v.snapshot(func(c *snapshotChunk) { c.Of.Term, c.Of.LastLogTerm, c.Of.LastLogIndex = 2, 2, 9 })
	require.NoError(t, v.receive(overruling))

	follow := func(entries ...*raft.Log) {
		resp, err := v.transport.receiveEntries(t.Context(), &raft.AppendEntriesRequest{
			RPCHeader: fromOther, Term: 2, PrevLogEntry: 9, PrevLogTerm: 2, LeaderCommitIndex: 11, Entries: entries,
		})
		require.NoError(t, err)
		require.True(t, resp.Success)
	}
	follow()
	assert.EqualValues(t, 9, v.AppliedIndex(), "the overruled entries after the snapshot are not applied")
	follow(&raft.Log{Index: 10, Term: 2, Type: raft.LogNoop})
	assert.EqualValues(t, 10, v.AppliedIndex())
	assert.EqualValues(t, 10, v.LastIndex())
}
