package handlers

import (
	"cmp"

	"github.com/sluice/sluice/internal/clock"
	"github.com/sluice/sluice/protocol"
	"github.com/sluice/sluice/requestchannel"
)

// largestStandInBytes bounds the decoding that a processor does for one request.
const largestStandInBytes = 4 << 10

// standIn is a worker with no goroutine, which a processor calls for [Route.NonBlocking] routes.
// It leaves all else to the real ones: other routes, delayed functions, files and close hooks.
type standIn struct{ worker }

// NewStandIn returns one processor's stand-in, or nil if no route could use it.
func (p *Pool) NewStandIn() requestchannel.StandIn {
	if !p.table.hasNonBlocking {
		return nil
	}
	return &standIn{worker{pool: p}}
}

func (w *worker) standsIn() bool { return w.taker == nil }

// Takes implements requestchannel.StandIn. It goes by the key alone, so Run looks again.
func (s *standIn) Takes(frame []byte) bool {
	key, _, err := protocol.PeekAPI(frame)
	return err == nil && cmp.Or(s.pool.table.byKey(key), s.pool.table.fallback).runsOnProcessor(frame)
}

// Run implements requestchannel.StandIn.
func (s *standIn) Run(pipe *requestchannel.Conn, now clock.Instant) {
	defer s.failActive()
	c := s.pool.connOf(pipe)
	c.worker, s.now = &s.worker, now
	s.endRun(c, s.runCalls(c))
}

func (r *route) runsOnProcessor(frame []byte) bool {
	return r != nil && r.nonBlocking && len(frame) <= largestStandInBytes
}
