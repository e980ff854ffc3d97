package quorum

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sluice/sluice/examples/broker/internal/cluster/rpc"
	"github.com/sluice/sluice/examples/broker/internal/reject"
)

const smallBytes = 4 << 10

var (
	appendEntries = rpc.Method[raft.AppendEntriesRequest, *raft.AppendEntriesResponse]{
		Key: 10000, MaxBytes: maxBatch * MaxEntryBytes * 3 / 2, MaxObjects: 2 * maxBatch,
	}
	requestVote    = rpc.Method[raft.RequestVoteRequest, *raft.RequestVoteResponse]{Key: 10001, MaxBytes: smallBytes}
	requestPreVote = rpc.Method[preVoteRequest, *preVoteResponse]{Key: 10002, MaxBytes: smallBytes}
	timeoutNow     = rpc.Method[raft.TimeoutNowRequest, *raft.TimeoutNowResponse]{Key: 10003, MaxBytes: smallBytes}
	installChunk   = rpc.Method[snapshotChunk, *raft.InstallSnapshotResponse]{Key: 10004, MaxBytes: 2 * chunkBytes}
)

// A lane is a connection to each voter. Replies leave a connection in order, so heartbeats and
// votes have their own and never wait for a write of entries.
type lane int

const (
	logLane lane = iota
	heartbeatLane
	voteLane
	surveyLane
	lanes
)

// A remote is another voter, as this one knows it.
type remote struct {
	clients [lanes]*rpc.Client
	stoodAt atomic.Pointer[position] // the end of its log when it last asked for votes
	loyalty atomic.Pointer[loyalty]
	match   atomic.Pointer[match]
	hurry   chan struct{} // ends the wait of a heartbeat
}

// A disk holds the term and the vote.
type disk interface {
	flush() error
	savedTerm() uint64
}

// transport is a raft.Transport over ordinary routes.
type transport struct {
	options    *Options
	fsm        StateMachine
	guard      *guard
	disk       disk
	voters     []byte // as Raft encodes them
	peers      map[raft.ServerID]*remote
	inbox      chan raft.RPC
	heartbeats chan *raft.AppendEntriesRequest
	raft       atomic.Pointer[raft.Raft]
	pace       atomic.Int64 // how long a transaction has lately taken
	confirming atomic.Int32 // how many calls of ConfirmLeader are waiting for heartbeats
	incoming   incomingSnapshot

	ctx     context.Context
	stop    context.CancelFunc
	running sync.WaitGroup
}

var (
	_ raft.Transport   = (*transport)(nil)
	_ raft.WithPreVote = (*transport)(nil)
)

func newTransport(o *Options, fsm StateMachine) *transport {
	t := &transport{
		options: o, fsm: fsm, guard: newGuard(o), peers: map[raft.ServerID]*remote{},
		voters: raft.EncodeConfiguration(configurationOf(o.Voters)),
		inbox:  make(chan raft.RPC), heartbeats: make(chan *raft.AppendEntriesRequest, 1),
	}
	t.ctx, t.stop = context.WithCancel(context.Background())
	for _, v := range o.Voters {
		if v.ID == o.NodeID {
			continue
		}
		p := &remote{hurry: make(chan struct{}, 1)}
		for on := range lanes {
			p.clients[on] = o.Network.Client(v.Addr)
		}
		t.peers[serverID(v.ID)] = p
	}
	t.running.Go(t.passHeartbeats)
	return t
}

func (t *transport) close() {
	t.stop()
	t.running.Wait()
	for _, p := range t.peers {
		for _, c := range p.clients {
			c.Close()
		}
	}
}

// pause reports false if the transport was closed.
func (t *transport) pause(d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-t.ctx.Done():
		return false
	}
}

func send[Req, Resp any](
	t *transport, m rpc.Method[Req, *Resp], to raft.ServerID, on lane, timeout time.Duration, req *Req, resp *Resp,
) error {
	p, known := t.peers[to]
	if !known {
		return fmt.Errorf("node %.20s is not among the voters", to)
	}
	ctx, cancel := context.WithTimeout(t.ctx, timeout)
	defer cancel()
	if on != surveyLane { // which tells only what is on the disk
		if err := t.disk.flush(); err != nil {
			return err
		}
	}
	answer, err := m.Call(ctx, p.clients[on], req)
	if err != nil {
		return err
	}
	if answer != nil {
		*resp = *answer
	}
	return nil
}

// persist repeats a failed attempt for as long as this node leads in the term. Left to itself Raft
// backs off for up to ten seconds, during which a voter that has returned cannot help to commit.
// A refusal that will not pass by itself is left to Raft, which logs it.
func (t *transport) persist(term uint64, attempt func() error) error {
	for {
		err := attempt()
		if err == nil || reject.From(err) != nil && !errors.Is(err, kerr.CoordinatorLoadInProgress) {
			return err
		}
		r := t.raft.Load()
		if r == nil || r.State() != raft.Leader || r.CurrentTerm() != term || !t.pause(t.options.ElectionTimeout/5) {
			return err
		}
	}
}

// writeTimeout is how long a voter may take to receive and store so many bytes.
func (t *transport) writeTimeout(bytes int) time.Duration {
	return t.options.ElectionTimeout + time.Duration(2+bytes>>20)*time.Second + 2*time.Duration(t.pace.Load())
}

func (t *transport) AppendEntries(
	id raft.ServerID, _ raft.ServerAddress, req *raft.AppendEntriesRequest, resp *raft.AppendEntriesResponse,
) error {
	if isHeartbeat(req) {
		t.awaitBeat(t.peers[id])
		return t.sendEntries(id, heartbeatLane, t.options.ElectionTimeout, req, resp)
	}
	size := 0
	for _, entry := range req.Entries {
		size += len(entry.Data)
	}
	return t.persist(req.Term, func() error { return t.sendEntries(id, logLane, t.writeTimeout(size), req, resp) })
}

func (t *transport) sendEntries(
	id raft.ServerID, on lane, timeout time.Duration, req *raft.AppendEntriesRequest, resp *raft.AppendEntriesResponse,
) error {
	sent := time.Now()
	if err := send(t, appendEntries, id, on, timeout, req, resp); err != nil || !resp.Success {
		return err
	}
	t.peers[id].loyalty.Store(&loyalty{req.Term, sent})
	if r := t.raft.Load(); r != nil && !isHeartbeat(req) {
		t.peers[id].matched(req.Term, req.PrevLogEntry+uint64(len(req.Entries)), r.LastIndex())
	}
	if n := len(req.Entries); n > 0 {
		t.guard.saw(id, progress(req.Term, position{req.Entries[n-1].Term, req.Entries[n-1].Index}))
	}
	return nil
}

func (t *transport) RequestVote(
	id raft.ServerID, _ raft.ServerAddress, req *raft.RequestVoteRequest, resp *raft.RequestVoteResponse,
) error {
	if refusal := t.refuseVote(t.ctx, req); refusal != nil {
		*resp = *refusal
		return nil
	}
	timeout, sent := t.options.voteTimeout(time.Duration(t.pace.Load())), time.Now()
	if err := send(t, requestVote, id, voteLane, timeout, req, resp); err != nil {
		return err
	}
	if time.Since(sent) > timeout { // a voter that has forgotten relies on this, even if this process was paused
		return context.DeadlineExceeded
	}
	if resp.Granted {
		t.guard.saw(id, position{Term: req.Term})
	}
	return nil
}

func (t *transport) RequestPreVote(
	id raft.ServerID, _ raft.ServerAddress, req *raft.RequestPreVoteRequest, resp *raft.RequestPreVoteResponse,
) error {
	if t.refusesPreVote(t.ctx, req) {
		*resp = raft.RequestPreVoteResponse{Term: req.Term}
		return nil
	}
	var answer preVoteResponse
	question := &preVoteRequest{RequestPreVoteRequest: *req}
	err := send(t, requestPreVote, id, voteLane, t.options.ElectionTimeout, question, &answer)
	*resp = answer.RequestPreVoteResponse
	return err
}

func (t *transport) TimeoutNow(
	id raft.ServerID, _ raft.ServerAddress, req *raft.TimeoutNowRequest, resp *raft.TimeoutNowResponse,
) error {
	return send(t, timeoutNow, id, voteLane, t.options.ElectionTimeout, req, resp)
}

// AppendEntriesPipeline declines: metadata changes too seldom to need more than batching.
func (t *transport) AppendEntriesPipeline(raft.ServerID, raft.ServerAddress) (raft.AppendPipeline, error) {
	return nil, raft.ErrPipelineReplicationNotSupported
}

func (t *transport) Consumer() <-chan raft.RPC { return t.inbox }

// SetHeartbeatHandler declines: see passHeartbeats.
func (t *transport) SetHeartbeatHandler(func(raft.RPC)) {}

func (t *transport) LocalAddr() raft.ServerAddress {
	return raft.ServerAddress(serverID(t.options.NodeID))
}

func (t *transport) EncodePeer(_ raft.ServerID, addr raft.ServerAddress) []byte { return []byte(addr) }

func (t *transport) DecodePeer(addr []byte) raft.ServerAddress { return raft.ServerAddress(addr) }
