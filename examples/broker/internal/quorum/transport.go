package quorum

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"

	"github.com/sluice/sluice/examples/broker/internal/reject"
	"github.com/sluice/sluice/examples/broker/internal/rpc"
)

const smallRequestBytes = 4 << 10

var (
	appendEntries  = rpc.Method[raft.AppendEntriesRequest, *raft.AppendEntriesResponse]{Key: 10000, MaxBytes: maxBatch * MaxEntryBytes * 3 / 2, MaxObjects: 2 * maxBatch}
	requestVote    = rpc.Method[raft.RequestVoteRequest, *raft.RequestVoteResponse]{Key: 10001, MaxBytes: smallRequestBytes}
	requestPreVote = rpc.Method[raft.RequestPreVoteRequest, *raft.RequestPreVoteResponse]{Key: 10002, MaxBytes: smallRequestBytes}
	timeoutNow     = rpc.Method[raft.TimeoutNowRequest, *raft.TimeoutNowResponse]{Key: 10003, MaxBytes: smallRequestBytes}
	installChunk   = rpc.Method[snapshotChunk, *raft.InstallSnapshotResponse]{Key: 10004, MaxBytes: 2 * chunkBytes}
)

// A lane is a connection to each voter. Replies leave a connection in order, so heartbeats and
// votes have their own and never wait for a disk write.
type lane int

const (
	logLane lane = iota
	heartbeatLane
	voteLane
	lanes
)

// transport is a raft.Transport over ordinary routes.
type transport struct {
	options     Options
	fsm         StateMachine
	voters      []byte // as Raft encodes them
	clients     map[raft.ServerID][lanes]*rpc.Client
	inbox       chan raft.RPC
	onHeartbeat func(raft.RPC) // set before the routes are served
	raft        atomic.Pointer[raft.Raft]
	incoming    incomingSnapshot

	ctx  context.Context
	stop context.CancelFunc
}

var (
	_ raft.Transport   = (*transport)(nil)
	_ raft.WithPreVote = (*transport)(nil)
)

func newTransport(o Options, fsm StateMachine) *transport {
	t := &transport{options: o, fsm: fsm, clients: map[raft.ServerID][lanes]*rpc.Client{}, inbox: make(chan raft.RPC)}
	t.voters = raft.EncodeConfiguration(configurationOf(o.Voters))
	t.ctx, t.stop = context.WithCancel(context.Background())
	for _, v := range o.Voters {
		t.clients[serverID(v.ID)] = [lanes]*rpc.Client{o.Network.Client(v.Addr), o.Network.Client(v.Addr), o.Network.Client(v.Addr)}
	}
	return t
}

func (t *transport) close() {
	t.stop()
	for _, clients := range t.clients {
		for _, c := range clients {
			c.Close()
		}
	}
}

func (t *transport) endpoints() []rpc.Endpoint {
	return []rpc.Endpoint{
		endpoint(t, appendEntries), endpoint(t, requestVote), endpoint(t, requestPreVote), endpoint(t, timeoutNow),
		installChunk.Endpoint(t.options.Network, t.receiveChunk),
	}
}

func endpoint[Req, Resp any](t *transport, m rpc.Method[Req, *Resp]) rpc.Endpoint {
	return m.Endpoint(t.options.Network, func(ctx context.Context, req *Req) (*Resp, error) {
		if err := t.check(any(req).(raft.WithRPCHeader)); err != nil {
			return nil, err
		}
		return deliver[Resp](ctx, t, raft.RPC{Command: req})
	})
}

// deliver hands a request to Raft and waits for the answer.
func deliver[Resp any](ctx context.Context, t *transport, call raft.RPC) (*Resp, error) {
	answers := make(chan raft.RPCResponse, 1)
	call.RespChan = answers
	inbox := t.inbox
	if req, ok := call.Command.(*raft.AppendEntriesRequest); ok && isHeartbeat(req) && t.followsIn(req.Term) {
		t.onHeartbeat(call) // passes Raft's main loop, which may be writing to the disk
		inbox = nil
	}
	for {
		select {
		case inbox <- call:
			inbox = nil
		case answer := <-answers:
			resp, _ := answer.Response.(*Resp)
			return resp, answer.Error
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case <-t.ctx.Done():
			return nil, raft.ErrTransportShutdown
		}
	}
}

// followsIn reports whether a heartbeat would change neither the term nor the role. Any other must
// go through Raft's main loop. That does not notice a change made beside it, so a deposed leader
// would log one more command, under its successor's term, and take it for the successor's entry.
func (t *transport) followsIn(term uint64) bool {
	r := t.raft.Load()
	return r.CurrentTerm() == term && r.State() == raft.Follower
}

func isHeartbeat(req *raft.AppendEntriesRequest) bool {
	return req.Term != 0 && req.PrevLogEntry == 0 && req.PrevLogTerm == 0 && len(req.Entries) == 0 && req.LeaderCommitIndex == 0
}

// send allows a request extra time on top of what any round trip may take.
func send[Req, Resp any](t *transport, m rpc.Method[Req, *Resp], to raft.ServerID, on lane, extra time.Duration, req *Req, resp *Resp) error {
	clients, known := t.clients[to]
	if !known {
		return fmt.Errorf("node %.20s is not among the voters", to)
	}
	ctx, cancel := context.WithTimeout(t.ctx, t.options.ElectionTimeout+extra)
	defer cancel()
	answer, err := m.Call(ctx, clients[on], req)
	if answer != nil {
		*resp = *answer
	}
	return err
}

// persist repeats a failed attempt for as long as this node leads in the term. Left to itself Raft
// backs off for up to ten seconds, during which a voter that has returned cannot help to commit.
// A refusal is left to Raft, which logs it.
func (t *transport) persist(term uint64, attempt func() error) error {
	for {
		err := attempt()
		if r := t.raft.Load(); err == nil || reject.From(err) != nil || r == nil || r.State() != raft.Leader || r.CurrentTerm() != term {
			return err
		}
		select {
		case <-time.After(t.options.ElectionTimeout / 5):
		case <-t.ctx.Done():
			return err
		}
	}
}

// writeTime is how long a voter may take to receive and store so many bytes.
func writeTime(bytes int) time.Duration { return time.Duration(2+bytes>>20) * time.Second }

func (t *transport) AppendEntries(id raft.ServerID, _ raft.ServerAddress, req *raft.AppendEntriesRequest, resp *raft.AppendEntriesResponse) error {
	if isHeartbeat(req) {
		return send(t, appendEntries, id, heartbeatLane, 0, req, resp)
	}
	size := 0
	for _, entry := range req.Entries {
		size += len(entry.Data)
	}
	return t.persist(req.Term, func() error { return send(t, appendEntries, id, logLane, writeTime(size), req, resp) })
}

func (t *transport) RequestVote(id raft.ServerID, _ raft.ServerAddress, req *raft.RequestVoteRequest, resp *raft.RequestVoteResponse) error {
	return send(t, requestVote, id, voteLane, t.options.ElectionTimeout, req, resp)
}

func (t *transport) RequestPreVote(id raft.ServerID, _ raft.ServerAddress, req *raft.RequestPreVoteRequest, resp *raft.RequestPreVoteResponse) error {
	return send(t, requestPreVote, id, voteLane, 0, req, resp)
}

func (t *transport) TimeoutNow(id raft.ServerID, _ raft.ServerAddress, req *raft.TimeoutNowRequest, resp *raft.TimeoutNowResponse) error {
	return send(t, timeoutNow, id, voteLane, 0, req, resp)
}

// AppendEntriesPipeline declines: metadata changes too seldom to need more than batching.
func (t *transport) AppendEntriesPipeline(raft.ServerID, raft.ServerAddress) (raft.AppendPipeline, error) {
	return nil, raft.ErrPipelineReplicationNotSupported
}

func (t *transport) Consumer() <-chan raft.RPC { return t.inbox }

func (t *transport) SetHeartbeatHandler(handle func(raft.RPC)) { t.onHeartbeat = handle }

func (t *transport) LocalAddr() raft.ServerAddress {
	return raft.ServerAddress(serverID(t.options.NodeID))
}

func (t *transport) EncodePeer(_ raft.ServerID, addr raft.ServerAddress) []byte { return []byte(addr) }

func (t *transport) DecodePeer(addr []byte) raft.ServerAddress { return raft.ServerAddress(addr) }
