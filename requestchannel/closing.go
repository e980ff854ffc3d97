package requestchannel

import "github.com/sluice/sluice/internal/clock"

// Establish is called by the processor when requests can begin.
func (c *Conn) Establish() { c.life.flags.Or(uint32(Established)) }

// LogIn is called by a worker when SASL has succeeded. It lifts the login's size cap and deadline.
func (c *Conn) LogIn() {
	c.life.flags.Or(uint32(LoggedIn))
	c.ch.logins.Add(1)
}

// PeerClosed records that the client has sent all that it will, though some may be unread.
func (c *Conn) PeerClosed() { c.end(ending{event: PeerClosed}) }

// EndInput is called by the processor when nothing more will be read. The requests already queued
// still run, and then the connection closes.
func (c *Conn) EndInput(reason Reason, cause error) {
	c.end(ending{inputEnded, reason, cause})
	c.stopReading()
}

// Disconnect records that the client can no longer receive. Replies are dropped from now on.
func (c *Conn) Disconnect(reason Reason) { c.end(ending{Disconnected, reason, nil}) }

// Refuse drops the requests that have not started, and closes the connection once the earlier
// ones have been answered.
func (c *Conn) Refuse(reason Reason, cause error) { c.end(ending{Refusing, reason, cause}) }

// Abort closes the connection at once, dropping its requests and replies.
func (c *Conn) Abort(reason Reason, cause error) { c.end(ending{Aborted, reason, cause}) }

// CloseReason returns why the connection is closing, and the cause if there is one. Both are final
// once it has been Aborted.
func (c *Conn) CloseReason() (Reason, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.life.why.reason, c.life.why.cause
}

func (c *Conn) end(e ending) {
	c.mu.Lock()
	c.endAndUnlock(e)
}

// endAndUnlock gives an event to the lifecycle, and carries out its actions.
func (c *Conn) endAndUnlock(e ending) {
	do := c.life.apply(e)
	var dropped batchList
	if do&dropRequests != 0 {
		dropped, c.inbox = c.inbox, batchList{}
	}
	peer, why, cancel, run := c.Peer, c.life.why, c.cancel, c.run
	if do&recordClose != 0 && !run.started {
		c.run.scheduled = true // for good: no worker will ever see it
	}
	c.mu.Unlock()

	if do&recordClose != 0 {
		c.ch.RecordClose(peer, why.reason, why.cause)
	}
	dropped.release()
	if do&dropReplies != 0 && cancel != nil {
		cancel()
	}
	if do&dropReplies != 0 {
		c.FlushBytes()
	}
	if do&tellProcessor != 0 {
		c.WakeProcessor()
	}
	if (do&dropReplies != 0 && run.started) || (do&tellCalls != 0 && run.hasWork()) {
		c.WakeWorker()
	}
	if do&recordClose != 0 && !run.started {
		c.disown()
	}
}

// Poll enforces the connection's deadlines and returns its phase and the moment by which to poll
// again. Once it has returned Finished or Dead, no writer will touch the socket again.
func (c *Conn) Poll(now clock.Instant) (Phase, clock.Instant) {
	for {
		c.mu.Lock()
		v := c.life.check(now, c.ch.Limits(), c.activity())
		if v.ending.event != 0 {
			c.endAndUnlock(v.ending)
		} else {
			c.mu.Unlock()
		}
		if v.retryWrite {
			c.FlushBytes()
		}
		if v.phase != Reading {
			c.stopReading()
		}
		if v.phase != Reading || (v.ending.event == 0 && !v.retryWrite) {
			return v.phase, v.next
		}
	}
}

// activity is for the processor, and needs the lock.
func (c *Conn) activity() activity {
	hasOutput := c.out.writing || c.out.queued.head != nil || c.out.sending.head != nil
	return activity{
		busy:    c.run.scheduled || c.run.Unanswered || c.inbox.head != nil || hasOutput,
		reading: c.paused() || c.MidFrame(),
		writing: c.out.writing,
		blocked: c.out.blocked.Load(),
	}
}

// Detach is the processor's last call, made after it has closed the socket.
func (c *Conn) Detach() { c.disown() }

func (c *Conn) disown() {
	if c.owners.Add(-1) > 0 {
		return
	}
	c.ch.mu.Lock()
	delete(c.ch.conns, c)
	c.ch.mu.Unlock()
	c.ch.live.Done()
}
