package handlers

import (
	"fmt"

	"github.com/sluice/sluice/internal/clock"
	"github.com/sluice/sluice/protocol"
	"github.com/sluice/sluice/requestchannel"
)

// A body that could decode to more than this takes its turn to decode and is charged straight
// away. Smaller ones are bounded by the number of workers, and charged if they park.
const gatedDecodeBytes = 1 << 20

// parsedRequest is what has been learnt of the next request without using up its frame.
type parsedRequest struct {
	route     *route
	header    protocol.RequestHeader
	flexible  bool
	bodyBytes int
	malformed error // the body is
}

// observe describes a connection in w.situation, and its next request in w.request.
func (w *worker) observe(c *Conn, flags requestchannel.Flag) {
	s, n := &w.situation, c.pending.Len()
	s.now, s.giveUpAt, s.backlogged = w.now, c.graceBy, c.backlogged
	s.runIsOver = w.calls >= runCalls || w.now.Sub(w.runStart) >= w.runTime()
	s.onProcessor = w.onProcessor()
	s.calls = s.calls[:0]
	for i := range n {
		s.calls = append(s.calls, c.describeCall(i, flags&requestchannel.Draining != 0))
	}
	hasRoom := n == 0 || (n < c.pool.channel.Limits().MaxOverlappingRequests && c.pending.At(0).route.overlaps)
	s.takesRequests = hasRoom && flags&requestchannel.Refusing == 0

	s.request = nextRequest{}
	if !s.takesRequests || s.backlogged {
		return
	}
	frame, arrived := c.pipe.Peek()
	s.request.arrived = arrived
	if !arrived || s.runIsOver {
		return
	}
	if err := w.describeRequest(c, frame); err != nil {
		c.pipe.Refuse(requestchannel.BadRequest, err)
		s.takesRequests = false
	}
}

func (c *Conn) describeCall(i int, draining bool) pendingCall {
	call := c.pending.At(i)
	if call.state != parked {
		return pendingCall{dueAt: clock.Never}
	}
	p := pendingCall{dueAt: call.delay.dueAt(draining)}
	switch {
	case call.delay.wantedBytes > 0:
		p.replyBytes, p.expiresAt = call.delay.wantedBytes, call.delay.deadline
	case call.reservation.bytes > 0 || call.job() != nil:
		p.paid = true // a job's result exists, and is counted only once its finish has run
	case i == 0 && c.pending.Len() > 1 && c.pending.At(1).state == answered:
		p.claim, p.replyBytes = requestchannel.Unblocking, c.expectedReply(call.key)
	default:
		p.claim, p.replyBytes = call.route.claim(0), c.expectedReply(call.key) // its request is paid for
	}
	return p
}

func (w *worker) describeRequest(c *Conn, frame []byte) error {
	r, flexible, err := c.route(frame)
	if err != nil {
		return err
	}
	next := &w.situation.request
	next.overlaps, next.needsWorker = r.overlaps, w.onProcessor() && !w.mayRunHere(c, r, frame)
	if next.needsWorker {
		return nil
	}
	header, body := protocol.RequestHeader{Key: r.api.Key}, frame
	if !r.headerless {
		header, body, err = protocol.ParseRequestHeader(frame, flexible)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", r.name, err)
	}
	if c.throttled(header.ClientID, w.now) {
		next.notBefore = c.resumeAt
	}
	next.claim, next.replyBytes = r.claim(len(frame)), c.expectedReply(header.Key)
	cost := 0
	if r.decodes {
		cost, err = protocol.DecodeCost(header.Key, header.Version, body)
	}
	if cost > gatedDecodeBytes {
		next.decodeBytes = cost
	}
	w.request = parsedRequest{route: r, header: header, flexible: flexible, bodyBytes: len(body), malformed: err}
	return nil
}

// claim returns the case that a request of the given size has for running while the budget is short.
func (r *route) claim(frameBytes int) requestchannel.Claim {
	const modestRequest, modestReply = 1 << 10, 16 << 10
	if frameBytes <= modestRequest && r.replyHint.Load() <= modestReply {
		return requestchannel.Modest
	}
	return requestchannel.Ordinary
}
