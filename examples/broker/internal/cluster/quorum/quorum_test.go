package quorum

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"math"
	"net"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/raft"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/examples/broker/internal/cluster/metadata"
	"github.com/sluice/sluice/examples/broker/internal/cluster/rpc"
	"github.com/sluice/sluice/examples/broker/internal/testkit/garble"
	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/planes/planestest"
	"github.com/sluice/sluice/reactor/client"
)

const goodSnapshot = "state"

// machine counts the snapshots that it is given.
type machine struct{ restored atomic.Int32 }

func (*machine) Apply(*raft.Log) any                 { return nil }
func (*machine) Snapshot() (raft.FSMSnapshot, error) { return nil, errors.ErrUnsupported }
func (m *machine) Restore(io.ReadCloser) error       { m.restored.Add(1); return nil }

func (*machine) CheckSnapshot(data []byte) error {
	if string(data) != goodSnapshot {
		return errors.New("unreadable")
	}
	return nil
}

// A voter is node 1 of two. The test plays node 2.
type voter struct {
	*Quorum
	t       *testing.T
	machine machine
}

var fromOther = raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax, ID: []byte("2"), Addr: []byte("2")}

func network() *rpc.Network {
	return &rpc.Network{
		ClusterID: func() string { return "" },
		IsNode:    func(*handlers.Conn) bool { return true },
		Dial: func(ctx context.Context, addr string) (*client.Conn, error) {
			if addr == "" {
				return nil, net.ErrClosed
			}
			return client.Dialer{}.Dial(ctx, addr)
		},
	}
}

func startVoter(t *testing.T, otherAddr string) *voter {
	v := &voter{t: t}
	v.open(otherAddr, &v.machine)
	return v
}

func (v *voter) open(otherAddr string, fsm StateMachine) {
	var err error
	v.Quorum, err = Open(Options{
		NodeID: 1, Voters: []Voter{{ID: 1}, {ID: 2, Addr: otherAddr}}, InMemory: true, Network: network(),
		Logger: slog.New(slog.DiscardHandler), ElectionTimeout: time.Hour, SnapshotEntries: 4,
	}, fsm)
	require.NoError(v.t, err)
	v.t.Cleanup(func() { require.NoError(v.t, v.Close()) })
}

func accept(_ context.Context, req *raft.AppendEntriesRequest) (*raft.AppendEntriesResponse, error) {
	return &raft.AppendEntriesResponse{Term: req.Term, Success: true}, nil
}

// startLeader has the other voter elect this one, and then answer it with follow.
func startLeader(t *testing.T, follow func(context.Context, *raft.AppendEntriesRequest) (*raft.AppendEntriesResponse, error)) *voter {
	n := network()
	other := planestest.Start(t, handlers.NewMux(n.Routes([]rpc.Endpoint{
		requestVote.Endpoint(n, func(_ context.Context, req *raft.RequestVoteRequest) (*raft.RequestVoteResponse, error) {
			return &raft.RequestVoteResponse{Term: req.Term, Granted: true}, nil
		}),
		appendEntries.Endpoint(n, follow),
	})...))
	v := startVoter(t, other.Bootstrap())
	require.NoError(t, v.receive(message{timeoutNow.Key, &raft.TimeoutNowRequest{RPCHeader: fromOther}}))
	require.True(t, <-v.LeaderCh())
	return v
}

type message struct {
	key  int16
	body any
}

// receive returns the refusal, if there is one.
func (v *voter) receive(m message) error {
	body, err := json.Marshal(struct{ Body any }{m.body})
	require.NoError(v.t, err)
	endpoints := v.Endpoints()
	body, err = endpoints[slices.IndexFunc(endpoints, func(e rpc.Endpoint) bool { return e.Key == m.key })].Answer(v.t.Context(), body)
	if err != nil {
		return err
	}
	var reply struct{ Refused metadata.Refusal }
	require.NoError(v.t, json.Unmarshal(body, &reply))
	return reply.Refused.Err()
}

func (v *voter) heartbeat(term uint64) message {
	return message{appendEntries.Key, &raft.AppendEntriesRequest{RPCHeader: fromOther, Term: term}}
}

// entries commits two more. Its log is all of term 1.
func (v *voter) entries(edit func(*raft.AppendEntriesRequest)) message {
	last := v.LastIndex()
	req := &raft.AppendEntriesRequest{
		RPCHeader: fromOther, Term: v.CurrentTerm(), PrevLogEntry: last, PrevLogTerm: 1, LeaderCommitIndex: last + 2,
		Entries: []*raft.Log{{Index: last + 1, Term: 1, Type: raft.LogNoop}, {Index: last + 2, Term: 1, Data: []byte("{}")}},
	}
	edit(req)
	return message{appendEntries.Key, req}
}

func (v *voter) snapshot(edit func(*snapshotChunk)) message {
	chunk := &snapshotChunk{Data: []byte(goodSnapshot), Of: raft.InstallSnapshotRequest{
		RPCHeader: fromOther, SnapshotVersion: raft.SnapshotVersionMax, Term: v.CurrentTerm(), LastLogIndex: v.LastIndex() + 10, LastLogTerm: 1,
		Configuration: raft.EncodeConfiguration(v.transport.seats().configuration()), ConfigurationIndex: 1, Size: int64(len(goodSnapshot)),
	}}
	edit(chunk)
	return message{installChunk.Key, chunk}
}

func asItIs[T any](*T) {}

func TestADeposedLeaderLogsNothingUnderItsSuccessorsTerm(t *testing.T) {
	v := startLeader(t, accept)
	require.NoError(t, v.Apply([]byte("{}"), 0).Error())

	last := v.LastIndex()
	require.NoError(t, v.receive(v.heartbeat(v.CurrentTerm()+1)))
	require.ErrorIs(t, v.Apply([]byte("{}"), 0).Error(), raft.ErrNotLeader)
	assert.Equal(t, last, v.LastIndex())
}

func TestASnapshotThatComesTwiceIsInstalledOnce(t *testing.T) {
	v := startVoter(t, "")
	first := v.snapshot(asItIs)
	require.NoError(t, v.receive(first))
	require.NoError(t, v.receive(v.snapshot(asItIs)))
	require.NoError(t, v.receive(first))
	require.NoError(t, v.receive(v.entries(asItIs)))
	assert.EqualValues(t, 2, v.machine.restored.Load())
	assert.EqualValues(t, 23, v.AppliedIndex())
}

func TestSenselessRequestsAreRefused(t *testing.T) {
	v := startVoter(t, "")
	type entries = raft.AppendEntriesRequest
	for name, m := range map[string]message{
		"null entry":   v.entries(func(r *entries) { r.Entries[0] = nil }),
		"gap":          v.entries(func(r *entries) { r.Entries[1].Index++ }),
		"unknown kind": v.entries(func(r *entries) { r.Entries[0].Type = 99 }),
		"new voters":   v.entries(func(r *entries) { r.Entries[1].Type = raft.LogConfiguration }),
		"voters too soon": v.entries(func(r *entries) {
			r.Entries[1].Type = raft.LogConfiguration
			r.Entries[1].Data = raft.EncodeConfiguration(seats{{Voter: Voter{ID: 2, Addr: "b:1"}}}.configuration())
		}),
		"future entry":   v.entries(func(r *entries) { r.Entries[1].Term = 2 }),
		"stranger":       v.entries(func(r *entries) { r.ID, r.Addr = []byte("3"), []byte("3") }),
		"last term":      v.heartbeat(math.MaxUint64),
		"bad voters":     v.snapshot(func(c *snapshotChunk) { c.Of.Configuration = []byte("?") }),
		"bad state":      v.snapshot(func(c *snapshotChunk) { c.Data = bytes.ToUpper(c.Data) }),
		"overlong chunk": v.snapshot(func(c *snapshotChunk) { c.Of.Size-- }),
	} {
		require.Error(t, v.receive(m), name)
	}
	require.ErrorContains(t, v.receive(message{appendEntries.Key, map[string]any{"Entries": make([]struct{}, 1000)}}), "objects")
	assert.EqualValues(t, 1, v.LastIndex())
	assert.EqualValues(t, 1, v.CurrentTerm())
	assert.Zero(t, v.machine.restored.Load())
}

func FuzzRaftRequests(f *testing.F) {
	grown := raft.EncodeConfiguration(seats{
		{Voter: Voter{ID: 1, Addr: "a:1"}}, {Voter: Voter{ID: 2, Addr: "b:1"}}, {Voter{ID: 3, Addr: "c:1"}, true},
	}.configuration())
	messages := []func(*voter) message{
		func(v *voter) message { return v.entries(asItIs) },
		func(v *voter) message { return v.heartbeat(v.CurrentTerm()) },
		func(v *voter) message { return v.snapshot(asItIs) },
		func(v *voter) message { return v.snapshot(func(c *snapshotChunk) { c.Data = c.Data[:2] }) },
		func(v *voter) message { return v.snapshot(func(c *snapshotChunk) { c.Offset, c.Data = 2, c.Data[2:] }) },
		func(v *voter) message {
			return message{requestPreVote.Key, &raft.RequestPreVoteRequest{RPCHeader: fromOther, Term: v.CurrentTerm() + 1, LastLogIndex: v.LastIndex(), LastLogTerm: 1}}
		},
		func(v *voter) message {
			return message{requestVote.Key, &raft.RequestVoteRequest{RPCHeader: fromOther, Term: v.CurrentTerm() + 1, LastLogIndex: v.LastIndex(), LastLogTerm: 1}}
		},
		func(v *voter) message {
			req := raft.RequestPreVoteRequest{RPCHeader: fromOther, Term: 1}
			return message{requestPreVote.Key, &preVoteRequest{req, &report{Standing: v.transport.standing()}}}
		},
		func(v *voter) message {
			return v.entries(func(r *raft.AppendEntriesRequest) {
				r.Entries[1].Type, r.Entries[1].Data = raft.LogConfiguration, grown
			})
		},
		func(v *voter) message {
			return v.snapshot(func(c *snapshotChunk) { c.Of.Configuration, c.Of.ConfigurationIndex = grown, 2 })
		},
		func(*voter) message { return message{timeoutNow.Key, &raft.TimeoutNowRequest{RPCHeader: fromOther}} },
	}
	garble.Seed(f, len(messages))
	f.Fuzz(func(t *testing.T, data []byte) {
		synctest.Test(t, func(t *testing.T) {
			v, script := startVoter(t, ""), garble.Script(data)
			n := v.transport.options.Network
			n.Level, n.Dial = secondLevel{}, func(context.Context, string) (*client.Conn, error) { return nil, net.ErrClosed }
			for i := range script.Choices(len(messages)) {
				m, applied := messages[i](v), v.AppliedIndex()
				script.Edit(m.body)
				err := v.receive(m)
				if synctest.Wait(); err != nil {
					require.Equal(t, applied, v.AppliedIndex())
				}
				require.GreaterOrEqual(t, v.AppliedIndex(), applied)
				require.NoError(t, v.transport.seats().check())
			}
		})
	})
}
