package quorum

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sluice/sluice/examples/broker/internal/cluster/rpc"
	"github.com/sluice/sluice/examples/broker/internal/reject"
)

const smallBytes = 8 << 10

var (
	appendEntries = rpc.Method[raft.AppendEntriesRequest, *raft.AppendEntriesResponse]{
		Key: 10000, MaxBytes: maxBatch * MaxEntryBytes * 3 / 2, MaxObjects: 2 * maxBatch,
	}
	requestVote    = rpc.Method[raft.RequestVoteRequest, *raft.RequestVoteResponse]{Key: 10001, MaxBytes: smallBytes}
	requestPreVote = rpc.Method[preVoteRequest, *preVoteResponse]{Key: 10002, MaxBytes: smallBytes}
	timeoutNow     = rpc.Method[raft.TimeoutNowRequest, *raft.TimeoutNowResponse]{Key: 10003, MaxBytes: smallBytes}
	installChunk   = rpc.Method[snapshotChunk, *raft.InstallSnapshotResponse]{Key: 10004, MaxBytes: 2 * chunkBytes}
)

var errNoAddress = errors.New("the voter's address is not known")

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
	inbox      chan raft.RPC
	heartbeats chan *raft.AppendEntriesRequest
	raft       atomic.Pointer[raft.Raft]
	pace       atomic.Int64 // how long a transaction has lately taken
	confirming atomic.Int32 // how many calls of ConfirmLeader are waiting for heartbeats
	incoming   incomingSnapshot

	mu      sync.Mutex // is taken before the guard's
	remotes map[Voter]*remote
	saving  sync.Once
	timing  sync.Mutex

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
		options: o, fsm: fsm, guard: newGuard(o), remotes: map[Voter]*remote{},
		inbox: make(chan raft.RPC), heartbeats: make(chan *raft.AppendEntriesRequest, 1),
	}
	t.ctx, t.stop = context.WithCancel(context.Background())
	t.running.Go(t.passHeartbeats)
	return t
}

func (t *transport) close() {
	t.mu.Lock()
	t.stop() // so that regroup starts nothing more
	remotes := slices.Collect(maps.Values(t.remotes))
	t.mu.Unlock()
	t.running.Wait()
	for _, p := range remotes {
		p.close()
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
	t *transport, m rpc.Method[Req, *Resp], to *remote, on lane, timeout time.Duration, req *Req, resp *Resp,
) error {
	if to.Addr == "" {
		return errNoAddress
	}
	ctx, cancel := context.WithTimeout(t.ctx, timeout)
	defer cancel()
	if on != surveyLane { // which tells only what is on the disk
		if err := t.disk.flush(); err != nil {
			return err
		}
	}
	answer, err := m.Call(ctx, to.clients[on], req)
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
func (t *transport) persist(to *remote, term uint64, attempt func() error) error {
	for {
		err := attempt()
		mayPass := errors.Is(err, kerr.CoordinatorLoadInProgress) || errors.Is(err, kerr.InvalidVoterKey)
		if err == nil || reject.From(err) != nil && !mayPass {
			return err
		}
		r := t.raft.Load()
		if r == nil || r.State() != raft.Leader || r.CurrentTerm() != term || to.dropped.Load() {
			return err
		}
		if !t.pause(t.options.ElectionTimeout / 5) {
			return err
		}
	}
}

// writeTimeout is how long a voter may take to receive and store so many bytes.
func (t *transport) writeTimeout(bytes int) time.Duration {
	return t.options.ElectionTimeout + time.Duration(2+bytes>>20)*time.Second + 2*time.Duration(t.pace.Load())
}

func (t *transport) AppendEntries(
	_ raft.ServerID, at raft.ServerAddress, req *raft.AppendEntriesRequest, resp *raft.AppendEntriesResponse,
) error {
	to := t.remoteAt(at)
	if isHeartbeat(req) {
		t.awaitBeat(to)
		return t.sendEntries(to, heartbeatLane, t.options.ElectionTimeout, req, resp)
	}
	size := 0
	for _, entry := range req.Entries {
		size += len(entry.Data)
	}
	err := t.persist(to, req.Term, func() error { return t.sendEntries(to, logLane, t.writeTimeout(size), req, resp) })
	if err == nil && len(req.Entries) > 0 {
		t.awaitMove(to.ID, at)
	}
	return err
}

// awaitMove holds an answer from a seat's old address until Raft has rewritten the seat. Raft does
// that on its main loop, and reads the seat without a lock when it counts the answer.
func (t *transport) awaitMove(id int32, at raft.ServerAddress) {
	if s, seated := t.seats().find(id); seated && addressOf(s.Voter) != at {
		_ = t.raft.Load().BootstrapCluster(raft.Configuration{}).Error() // the main loop refuses this in every state
	}
}

func (t *transport) sendEntries(
	to *remote, on lane, timeout time.Duration, req *raft.AppendEntriesRequest, resp *raft.AppendEntriesResponse,
) error {
	sent := time.Now()
	if err := send(t, appendEntries, to, on, timeout, req, resp); err != nil || !resp.Success {
		return err
	}
	to.loyalty.Store(&loyalty{req.Term, sent})
	if r := t.raft.Load(); r != nil && !isHeartbeat(req) {
		to.matched(req.Term, req.PrevLogEntry+uint64(len(req.Entries)), r.LastIndex())
	}
	if n := len(req.Entries); n > 0 {
		t.guard.saw(serverID(to.ID), progress(req.Term, position{req.Entries[n-1].Term, req.Entries[n-1].Index}))
	}
	return nil
}

func (t *transport) RequestVote(
	id raft.ServerID, at raft.ServerAddress, req *raft.RequestVoteRequest, resp *raft.RequestVoteResponse,
) error {
	if refusal := t.refuseVote(t.ctx, req); refusal != nil {
		*resp = *refusal
		return nil
	}
	timeout, sent := t.options.voteTimeout(time.Duration(t.pace.Load())), time.Now()
	if err := send(t, requestVote, t.remoteAt(at), voteLane, timeout, req, resp); err != nil {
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
	_ raft.ServerID, at raft.ServerAddress, req *raft.RequestPreVoteRequest, resp *raft.RequestPreVoteResponse,
) error {
	if t.refusesPreVote(t.ctx, req) {
		*resp = raft.RequestPreVoteResponse{Term: req.Term}
		return nil
	}
	var answer preVoteResponse
	question := &preVoteRequest{RequestPreVoteRequest: *req}
	err := send(t, requestPreVote, t.remoteAt(at), voteLane, t.options.ElectionTimeout, question, &answer)
	*resp = answer.RequestPreVoteResponse
	return err
}

func (t *transport) TimeoutNow(
	_ raft.ServerID, at raft.ServerAddress, req *raft.TimeoutNowRequest, resp *raft.TimeoutNowResponse,
) error {
	return send(t, timeoutNow, t.remoteAt(at), voteLane, t.options.ElectionTimeout, req, resp)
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
