package quorum

import (
	"context"
	"slices"

	"github.com/hashicorp/raft"

	"github.com/sluice/sluice/examples/broker/internal/cluster/rpc"
)

func (t *transport) endpoints() []rpc.Endpoint {
	return []rpc.Endpoint{
		endpoint(t, appendEntries, t.receiveEntries),
		endpoint(t, requestVote, t.receiveVote),
		endpoint(t, requestPreVote, t.receivePreVote),
		endpoint(t, timeoutNow, t.receiveTimeoutNow),
		installChunk.Endpoint(t.options.Network, t.receiveChunk),
	}
}

func endpoint[Req, Resp any](
	t *transport, m rpc.Method[Req, Resp], serve func(context.Context, *Req) (Resp, error),
) rpc.Endpoint {
	return m.Endpoint(t.options.Network, func(ctx context.Context, req *Req) (none Resp, _ error) {
		if err := t.check(any(req).(raft.WithRPCHeader)); err != nil {
			return none, err
		}
		return serve(ctx, req)
	})
}

// deliver hands a request to Raft, and returns the answer once what that promises is on the disk.
func deliver[Resp any](ctx context.Context, t *transport, call raft.RPC) (*Resp, error) {
	answers := make(chan raft.RPCResponse, 1)
	call.RespChan = answers
	inbox := t.inbox
	for {
		select {
		case inbox <- call:
			inbox = nil
		case answer := <-answers:
			if err := t.disk.flush(); err != nil {
				return nil, err
			}
			resp, _ := answer.Response.(*Resp)
			return resp, answer.Error
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case <-t.ctx.Done():
			return nil, raft.ErrTransportShutdown
		}
	}
}

func (t *transport) receiveEntries(
	ctx context.Context, req *raft.AppendEntriesRequest,
) (*raft.AppendEntriesResponse, error) {
	barred, err := t.guard.admit(ctx)
	if err != nil {
		return nil, err
	}
	r, heartbeat := t.raft.Load(), isHeartbeat(req)
	if req.Term < barred {
		return &raft.AppendEntriesResponse{Term: barred, LastLog: r.LastIndex()}, nil
	}
	if heartbeat && r.State() == raft.Follower && r.CurrentTerm() == req.Term {
		select {
		case t.heartbeats <- req:
		default: // one is already waiting
		}
		return &raft.AppendEntriesResponse{Term: req.Term, LastLog: r.LastIndex(), Success: true}, nil
	}
	// Raft would also apply any entries that it has after these, which may be overruled ones.
	req.LeaderCommitIndex = min(req.LeaderCommitIndex, req.PrevLogEntry+uint64(len(req.Entries)))
	resp, err := deliver[raft.AppendEntriesResponse](ctx, t, raft.RPC{Command: req})
	if err == nil && resp.Success && !heartbeat {
		t.guard.followed()
	}
	if slices.ContainsFunc(req.Entries, func(entry *raft.Log) bool { return entry.Type == raft.LogConfiguration }) {
		t.regroup()
	}
	return resp, err
}

// passHeartbeats gives Raft's main loop the heartbeats that were answered without waiting for it,
// since it may be writing to the disk. Raft's own handler for that runs beside the loop, and can
// put back a term or a role that the loop has just changed.
func (t *transport) passHeartbeats() {
	for {
		select {
		case req := <-t.heartbeats:
			select {
			case t.inbox <- raft.RPC{Command: req, RespChan: make(chan raft.RPCResponse, 1)}:
			case <-t.ctx.Done():
			}
		case <-t.ctx.Done():
			return
		}
	}
}

func isHeartbeat(req *raft.AppendEntriesRequest) bool {
	return req.Term != 0 && req.PrevLogEntry == 0 && req.PrevLogTerm == 0 &&
		len(req.Entries) == 0 && req.LeaderCommitIndex == 0
}

// refuseVote returns the guard's answer to a candidate, which can be this voter, or nil if it has no objection.
func (t *transport) refuseVote(ctx context.Context, req *raft.RequestVoteRequest) *raft.RequestVoteResponse {
	barred, err := t.guard.admit(ctx)
	last := position{req.LastLogTerm, req.LastLogIndex}
	if err == nil && req.Term > barred && t.guard.supports(raft.ServerID(req.ID), last) {
		return nil
	}
	return &raft.RequestVoteResponse{Term: max(req.Term, barred)}
}

// refusesPreVote lets a barred term pass, or the candidate would never get beyond it.
func (t *transport) refusesPreVote(ctx context.Context, req *raft.RequestPreVoteRequest) bool {
	_, err := t.guard.admit(ctx)
	return err != nil || !t.guard.supports(raft.ServerID(req.ID), position{req.LastLogTerm, req.LastLogIndex})
}

func (t *transport) receiveVote(ctx context.Context, req *raft.RequestVoteRequest) (*raft.RequestVoteResponse, error) {
	if refusal := t.refuseVote(ctx, req); refusal != nil {
		return refusal, nil
	}
	return deliver[raft.RequestVoteResponse](ctx, t, raft.RPC{Command: req})
}

func (t *transport) receivePreVote(ctx context.Context, req *preVoteRequest) (*preVoteResponse, error) {
	from := raft.ServerID(req.ID)
	if req.Report != nil {
		return t.receiveReport(from, req.Report)
	}
	if p := t.contact(from); p != nil {
		p.stoodAt.Store(&position{req.LastLogTerm, req.LastLogIndex})
	}
	if t.refusesPreVote(ctx, &req.RequestPreVoteRequest) {
		return &preVoteResponse{RequestPreVoteResponse: raft.RequestPreVoteResponse{Term: req.Term}}, nil
	}
	resp, err := deliver[raft.RequestPreVoteResponse](ctx, t, raft.RPC{Command: &req.RequestPreVoteRequest})
	if err != nil {
		return nil, err
	}
	return &preVoteResponse{RequestPreVoteResponse: *resp}, nil
}

func (t *transport) receiveTimeoutNow(
	ctx context.Context, req *raft.TimeoutNowRequest,
) (*raft.TimeoutNowResponse, error) {
	if _, err := t.guard.admit(ctx); err != nil {
		return nil, err
	}
	return deliver[raft.TimeoutNowResponse](ctx, t, raft.RPC{Command: req})
}
