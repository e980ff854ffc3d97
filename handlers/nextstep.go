package handlers

import (
	"github.com/sluice/sluice/internal/clock"
	"github.com/sluice/sluice/internal/waiting"
	"github.com/sluice/sluice/requestchannel"
)

// situation is all that decides a connection's next step. The choice does no IO and reads no clock.
type situation struct {
	now      clock.Instant
	calls    []pendingCall // in request order
	request  nextRequest
	giveUpAt clock.Instant // on the pending calls, once the client has closed; else 0

	takesRequests bool // it is not refusing, and its pending calls leave room for another
	backlogged    bool // the socket has not taken all that was sent
	runIsOver     bool // the run has had its calls or its time
	onProcessor   bool // which runs no delayed function
}

// pendingCall is a call that is parked, or answered behind one that is.
type pendingCall struct {
	dueAt     clock.Instant // Never if only a wake-up can make it due, or it is answered
	expiresAt clock.Instant // when it runs without the memory that it waits for; else 0
	demand
}

// nextRequest is the first request that has not started.
type nextRequest struct {
	arrived     bool
	needsWorker bool          // a processor may not run it
	overlaps    bool          // it may start while calls are pending
	notBefore   clock.Instant // for its quota
	demand
}

// demand is what some code needs from the budget before it runs.
type demand struct {
	paid        bool // nothing: its memory is reserved, or exists already
	claim       requestchannel.Claim
	replyBytes  int // to reserve, in place of the claim
	decodeBytes int
}

// lender is the budget, as one connection sees it. After a refusal it wakes that connection when
// it is worth asking again.
type lender interface {
	MayRun(requestchannel.Claim) bool
	Reserve(bytes int) bool
	BeginDecode(bytes int) bool
}

// step is what a worker does next with a connection.
type step struct {
	action action
	call   int           // to resume
	wait   waiting.State // if it is to wait
	until  clock.Instant // when to look again, if nothing wakes it first
}

type action uint8

const (
	wait action = iota
	resumeCall
	startRequest
)

// next says: resume this call, start the request, or wait for this until then. Every wait that it
// chooses has someone to end it: the budget, the socket, the client, a wake function or the alarm.
func (s *situation) next(memory lender) step {
	idle := step{until: clock.Never}
	idle.wait.Unanswered = len(s.calls) > 0
	if s.giveUpAt != 0 {
		idle.until = s.giveUpAt
	}
	idle.wait.TakesRequests = s.takesRequests && !s.backlogged

	for i, call := range s.calls {
		switch {
		case call.dueAt > s.now:
			idle.until = min(idle.until, call.dueAt)
			continue
		case s.runIsOver || s.onProcessor:
			idle.wait.For, idle.until = waiting.Worker, s.now
			return idle
		case call.expiresAt != 0 && call.expiresAt <= s.now:
			return step{action: resumeCall, call: i}
		case call.expiresAt != 0:
			idle.until = min(idle.until, call.expiresAt)
		}
		obstacle, met := s.meet(call.demand, i == 0, memory)
		if met {
			return step{action: resumeCall, call: i}
		}
		idle.blame(obstacle) // and go on, since a later call may be able to run, and free memory
	}

	r := &s.request
	switch {
	case s.backlogged:
		idle.blame(waiting.Socket)
	case !s.takesRequests || !r.arrived:
	case s.runIsOver || (s.onProcessor && r.needsWorker):
		idle.wait.For = waiting.Worker
	case len(s.calls) > 0 && !r.overlaps:
		idle.wait.TakesRequests = false
	case r.notBefore > s.now:
		idle.wait.TakesRequests = false
		idle.until = min(idle.until, r.notBefore)
		idle.blame(waiting.Quota)
	default:
		obstacle, met := s.meet(r.demand, len(s.calls) == 0, memory)
		if met {
			return step{action: startRequest}
		}
		idle.wait.TakesRequests = false
		idle.blame(obstacle)
	}
	if len(s.calls) > 0 {
		idle.blame(waiting.Call)
	}
	return idle
}

// blame names what a connection waits for. The earliest call's obstacle stands.
func (s *step) blame(obstacle waiting.For) {
	if s.wait.For == waiting.Request {
		s.wait.For = obstacle
	}
}

// meet asks the budget for a demand. Only a connection's oldest call reserves, and only once its
// earlier replies have gone, so that no reservation is ever held by a reply that waits for another.
func (s *situation) meet(d demand, oldest bool, memory lender) (obstacle waiting.For, met bool) {
	switch {
	case d.paid:
		return 0, true
	case d.replyBytes > 0 && !oldest:
		return waiting.Call, false
	case d.replyBytes > 0 && s.backlogged:
		return waiting.Socket, false
	case d.replyBytes > 0 && !memory.Reserve(d.replyBytes):
		return waiting.ReplyMemory, false
	case d.replyBytes == 0 && !memory.MayRun(d.claim):
		return waiting.RunMemory, false
	case d.decodeBytes > 0 && !memory.BeginDecode(d.decodeBytes):
		return waiting.DecodeMemory, false
	default:
		return 0, true
	}
}
