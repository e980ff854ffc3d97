package requestchannel

import (
	"io"

	"github.com/sluice/sluice/internal/budget"
	"github.com/sluice/sluice/internal/clock"
	"github.com/sluice/sluice/internal/waiting"
)

// ResponseQueue is the earlier name of Agenda.
//
// Deprecated: This is plumbing between Sluice's own packages, which a program has no need of.
type ResponseQueue = Agenda

// NewResponseQueue is the earlier name of NewAgenda.
//
// Deprecated: This is plumbing between Sluice's own packages, which a program has no need of.
func NewResponseQueue(wake func()) *ResponseQueue { return NewAgenda(wake) }

// Fill is Receive for a processor that never lends its thread.
func (c *Conn) Fill(src io.Reader, scratch []byte, standIn StandIn, now clock.Instant) error {
	return c.Receive(src, scratch, &Thread{ch: c.ch, standIn: standIn}, false, now)
}

// InDialogue is always false, since no processor spins.
func (c *Conn) InDialogue() bool { return false }

// Wake is the earlier name of WakeWorker.
func (c *Conn) Wake() { c.WakeWorker() }

// Notify is the earlier name of WakeProcessor.
func (c *Conn) Notify() { c.WakeProcessor() }

// Return is EndRun for a worker that names no reason. Hungry says that another request could start.
func (c *Conn) Return(hungry, unanswered bool, now clock.Instant) {
	state := waiting.State{TakesRequests: hungry, Unanswered: unanswered}
	if !hungry && c.account.Asked(budget.Decode) {
		state.For = waiting.DecodeMemory
	}
	c.EndRun(state, now)
}
