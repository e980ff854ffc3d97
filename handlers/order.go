package handlers

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/internal/clock"
	"github.com/sluice/sluice/internal/waiting"
	"github.com/sluice/sluice/requestchannel"
)

// This file keeps a connection's calls in order: what happens when one returns, and when the client leaves.

// settle acts on the return of a call's handler or delayed function.
func (c *Conn) settle(call *Call, err error, now clock.Instant) {
	gone := c.mute || c.pipe.Flags()&requestchannel.Disconnected != 0
	switch {
	case gone && errors.Is(err, context.Canceled), err == nil && c.mute && !call.noReply:
		c.drop(call, Abandoned, nil, now)
	case err != nil:
		c.fail(call, requestchannel.HandlerFailed, err, now)
	case call.delayed():
		if call.reservation.guessed && call.job() == nil {
			call.unreserve() // nothing is being built while it waits
		}
		c.hold(call, parked)
	case call.noReply:
		if err := silentFailure(call.response); err != nil {
			c.fail(call, requestchannel.ProduceFailed, err, now)
		} else {
			call.noteReplySize()
			c.drop(call, NotReplied, nil, now)
		}
	default:
		c.answer(call, now)
	}
	for c.pending.Len() > 0 && c.pending.At(0).state == answered {
		c.send(c.pending.Pop())
	}
}

// silentFailure finds a failed partition in the response to an acks=0 Produce. Closing the
// connection is the only way to tell that client to refresh its metadata.
func silentFailure(resp kmsg.Response) error {
	if produced, ok := resp.(*kmsg.ProduceResponse); ok {
		for _, topic := range produced.Topics {
			for _, p := range topic.Partitions {
				if p.ErrorCode != 0 {
					return fmt.Errorf("acks=0 write to partition %d of topic %.255q: %w",
						p.Partition, topic.Topic, kerr.ErrorForCode(p.ErrorCode))
				}
			}
		}
	}
	return nil
}

func (c *Conn) hold(call *Call, state callState) {
	if call.state == running {
		c.pending.Push(call)
		if state == parked {
			c.pool.parked.Add(1)
		}
	}
	call.state = state
	call.chargeWhileWaiting()
}

func (c *Conn) answer(call *Call, now clock.Instant) {
	err := call.encode()
	// The pause depends on the reply's size, so a throttled reply is encoded twice.
	if wait := call.chargeQuota(now); err == nil && wait > 0 && announceThrottle(call.response, wait) {
		err = call.encode()
	}
	if err != nil {
		c.fail(call, requestchannel.HandlerFailed, fmt.Errorf("encoding the reply: %w", err), now)
		return
	}
	call.noteReplySize()
	c.noteReplyPace(call)
	call.takeBack(now)
	if c.pending.Len() == 0 {
		c.send(call)
	} else {
		c.hold(call, answered)
	}
}

func (c *Call) encode() (err error) {
	defer recoverInto(&err)
	if c.response != nil || !c.reply.Begun() {
		c.reply.Begin(c.key, c.correlationID, c.flexible, c.replySizeHint())
	}
	if c.response != nil {
		if err := c.reply.Encode(c.response); err != nil {
			return err
		}
	}
	c.route.noteReply(c.reply.Len())
	size, err := c.reply.Seal()
	c.replyBytes = int32(size)
	return err
}

// takeBack reclaims what the call gave to user code, none of which will run for it again.
func (c *Call) takeBack(now clock.Instant) {
	c.chargeQuota(now)
	if c.watch != nil {
		c.watch.record(c, now)
	}
	c.conn.worker.spares.keepMessages(c)
	c.ReleaseFrame()
	c.response = nil
	if c.state == parked {
		c.conn.pool.parked.Add(-1)
	}
	if c.delay != nil {
		c.delay.end()
		c.recharge(&c.delay.watchCost, 0)
		c.conn.graceBy = 0
	}
}

func (c *Conn) send(call *Call) {
	var receipt *requestchannel.Receipt
	if call.watch != nil {
		receipt = &call.watch.receipt
	}
	c.backlogged = c.pipe.Send(&call.reply, receipt) || c.backlogged
	c.end(call)
}

// drop is the one exit for a call that sends nothing. One whose job is running stays pending, and
// comes here again when that has returned.
func (c *Conn) drop(call *Call, result Result, err error, now clock.Instant) {
	if call.outlastsDrop(err) {
		c.hold(call, parked)
		return
	}
	if call.state != answered {
		call.takeBack(now)
	}
	if call.state != running {
		c.pending.Remove(call)
	}
	c.pipe.Discard(&call.reply)
	watch := call.watch
	c.end(call)
	if watch != nil {
		watch.finish(result, err, now)
	}
}

func (c *Conn) end(call *Call) {
	call.recharge(&call.restCost, 0)
	call.unreserve()
	c.worker.spares.recycle(call)
}

// fail ends the connection at this call: earlier replies are still sent, and later ones dropped.
func (c *Conn) fail(call *Call, reason requestchannel.Reason, err error, now clock.Instant) {
	c.pipe.Refuse(reason, fmt.Errorf("%s v%d: %w", call.route.name, call.version, err))
	for i := c.pending.Len() - 1; call.state != running && c.pending.At(i) != call; i-- {
		c.drop(c.pending.At(i), Abandoned, nil, now)
	}
	c.drop(call, Failed, err, now)
}

// abandonPending gives up on replying. Requests that were already received still run, and calls
// that expect no reply go on waiting, because an acks=0 producer counts on that.
func (c *Conn) abandonPending(now clock.Instant) {
	c.mute, c.graceBy = true, 0
	c.ctx = c.pipe.NewContext()
	c.abandon(func(call *Call) bool { return !call.noReply }, now)
}

// abandon drops the chosen pending calls, in request order.
func (c *Conn) abandon(chosen func(*Call) bool, now clock.Instant) {
	c.dropReturned(now)
	for left := c.pending.Len(); left > 0; left-- {
		if call := c.pending.At(c.pending.Len() - left); chosen(call) {
			c.drop(call, Abandoned, nil, now)
		}
	}
}

// noticeDeparture abandons the pending calls if the client is gone, or has closed and had its grace.
func (c *Conn) noticeDeparture(flags requestchannel.Flag, now clock.Instant) {
	switch {
	case flags&requestchannel.Disconnected != 0 && !c.cutOff:
		c.cutOff = true
		c.abandonPending(now)
	case c.graceBy != 0 && now >= c.graceBy:
		c.abandonPending(now)
	case c.graceBy == 0 && flags&requestchannel.PeerClosed != 0 && !c.mute && c.pending.Len() > 0:
		c.graceBy = now.Add(c.pool.channel.Limits().CloseGrace)
	}
}

func (c *Conn) close(now clock.Instant) {
	c.abandon(func(*Call) bool { return true }, now)
	c.alarm.Stop()
	c.pipe.Flush()
	if c.pending.Len() > 0 {
		c.pipe.EndRun(waiting.State{For: waiting.Call, Unanswered: true}, now) // each job wakes it as it returns
		return
	}
	// These are deferred so that they all run even if a hook ends the goroutine.
	defer c.pipe.Retire()
	defer func() { c.closeHooks, c.values = nil, nil }()
	for _, hook := range c.closeHooks {
		defer c.pipe.RunHook("OnClose", hook)
	}
}
