package handlers

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/internal/clock"
	"github.com/sluice/sluice/protocol"
	"github.com/sluice/sluice/requestchannel"
)

// Call is one request and the reply being made for it.
//
// Only the running handler, its middleware and its delayed functions may use a Call. It lends them
// the request's bytes, the decoded request and the response until the last of them returns. A Call
// is never reused, so a stale pointer cannot answer another client: it still tells the request's
// header and connection, and panics if asked to do anything.
type Call struct {
	*call // nil once it has ended

	*origin
	correlationID int32
	key, version  int16
}

// origin is shared by a connection's calls for as long as their client id stays the same.
type origin struct {
	conn     *Conn
	clientID string
}

// call is the bulk of a Call. It is reused, which spares the collector most of a request's cost.
type call struct {
	route       *route
	frame       requestchannel.Frame
	request     kmsg.Request
	response    kmsg.Response
	reply       protocol.Reply
	delay       *delay
	watch       *watch
	quota       *metering
	reservation reservation
	beforeReply []func() error

	values   context.Context // what middleware passed on; nil if that was the connection's context
	deadline clock.Instant   // of the whole call; 0 if it has none

	received, started clock.Instant
	local             time.Duration // spent on workers
	pause             time.Duration // asked for by Throttle

	bodyAt, requestBytes    int32
	replyBytes              int32
	requestCost, restCost   int32 // charged to the budget
	state                   callState
	flexible, noReply, kept bool
}

type callState uint8

const (
	running  callState = iota // for the first time, and so not among its connection's pending calls
	parked                    // its handler has delayed the reply
	answered                  // its reply waits for those ahead of it
)

// Key returns the request's API key.
func (c *Call) Key() int16 { return c.key }

// Version returns the request's API version.
func (c *Call) Version() int16 { return c.version }

// CorrelationID returns the number that the client gave the request. Sluice echoes it.
func (c *Call) CorrelationID() int32 { return c.correlationID }

// ClientID returns the id in the request header, empty if it was null. The client chooses it freely.
func (c *Call) ClientID() string { return c.clientID }

// Conn returns the connection that the request came on.
func (c *Call) Conn() *Conn { return c.conn }

// Body returns the request's bytes after the header, on loan. It is nil after ReleaseFrame.
func (c *Call) Body() []byte {
	if c.call == nil || c.frame.Bytes == nil {
		return nil
	}
	return c.frame.Bytes[c.bodyAt:]
}

// Request returns the decoded request. It is nil on a raw route and after ReleaseFrame.
func (c *Call) Request() kmsg.Request { return c.request }

// Response returns the response that will be sent, for middleware to fill in or amend. It is nil
// on a raw route.
func (c *Call) Response() kmsg.Response { return c.response }

// Keep makes the request, its bytes and the response valid for as long as anything refers to them,
// in place of a copy. They stop counting against the budget when the call ends, so the keeper must bound them.
// A small frame can keep up to 64 KiB alive.
func (c *Call) Keep() {
	c.kept = true
	c.frame.Keep()
}

// HoldBody is Keep for the body alone, and only until letGo is called, from any goroutine. Its memory
// is then reused, which makes this the cheaper for large requests. It must come before ReleaseFrame.
func (c *Call) HoldBody() (body []byte, letGo func()) {
	c.kept = true
	return c.Body(), c.frame.Hold()
}

// ReleaseFrame gives back the body and the decoded request early, so that a call which waits long
// does not hold the budget meanwhile. Neither may be used afterwards.
func (c *Call) ReleaseFrame() {
	c.poisonFrame()
	c.frame.Release()
	c.request = nil
	c.recharge(&c.requestCost, 0)
}

// Append copies p to the end of a raw route's reply body. It panics on a typed route.
func (c *Call) Append(p []byte) {
	c.beginRaw(len(p))
	c.reply.Append(p)
}

// AppendFile adds a file region to the end of a raw route's reply body. It panics on a typed route.
// A reply may have 16,384 regions.
func (c *Call) AppendFile(region protocol.FileRegion) {
	if c.response != nil {
		c.reply.Attach(region) // so that the panic releases it
	}
	c.beginRaw(0)
	c.reply.AppendFile(region)
}

func (c *Call) beginRaw(sizeHint int) {
	if c.response != nil {
		panic("handlers: Append and AppendFile are for raw routes; a typed route fills in its response")
	}
	if !c.reply.Begun() {
		c.reply.Begin(c.key, c.correlationID, c.flexible, sizeHint)
	}
}

// Attach returns a placeholder to put in a bytes field of a typed response, such as a Fetch
// partition's RecordBatches. The region is sent in its place. The placeholder may be used once,
// unchanged, and not within a tagged field; if it is not used, the region is simply released.
// A reply may have 16,384 regions. Attach panics on a raw route.
func (c *Call) Attach(region protocol.FileRegion) []byte {
	placeholder := c.reply.Attach(region)
	if c.response == nil {
		panic("handlers: Attach is for typed routes; a raw route uses AppendFile")
	}
	return placeholder
}

// AttachBytes is [Call.Attach] for bytes in memory, and spares a large field its copy into the reply.
// They count against the budget, and must stay unchanged until the call's [Call.OnDone] hooks run.
func (c *Call) AttachBytes(p []byte) []byte {
	if c.response == nil {
		panic("handlers: AttachBytes is for typed routes; a raw route uses Append")
	}
	if len(p) == 0 {
		return p
	}
	return c.reply.AttachBytes(p)
}

// NoReply makes the call end without sending anything. The client must not be waiting for a reply.
func (c *Call) NoReply() { c.noReply = true }

// ExpectsReply is false after NoReply, and on any kind of route for Produce with acks=0.
func (c *Call) ExpectsReply() bool { return !c.noReply }

// BeforeReply adds a hook that runs on the worker once the handler, or its last delayed function,
// has returned nil. The request and the response are still on loan, so this is how middleware
// amends a reply that may be delayed. Hooks run in the reverse of the order added, and an error
// from one fails the call. A hook must not call Delay.
func (c *Call) BeforeReply(hook func() error) { c.beforeReply = append(c.beforeReply, hook) }

// OnDone adds a hook that is called exactly once, when the reply has been written or never will
// be. Hooks run in the order added, on any goroutine. They must not block or use the Call.
func (c *Call) OnDone(hook func(Outcome)) {
	if c.watch == nil {
		c.watch = newWatch()
	}
	c.watch.hooks = append(c.watch.hooks, hook)
}

// recharge changes one of the call's charges against the budget.
func (c *Call) recharge(charged *int32, bytes int) {
	const most = 1 << 30
	if now := int32(min(bytes, most)); now != *charged {
		c.conn.pipe.Charge(int(now - *charged))
		*charged = now
	}
}

// chargeWhileWaiting counts what a call holds once it outlasts its run.
func (c *Call) chargeWhileWaiting() {
	if c.job().running() {
		return // the response is the job's for now
	}
	const callBytes = 512
	rest := callBytes + c.reply.Len() + c.reply.Regions()*requestchannel.RegionCostBytes
	if c.response != nil {
		rest += protocol.Footprint(c.response)
	}
	c.recharge(&c.restCost, max(rest-c.reservation.bytes, callBytes))
	if c.request != nil && c.requestCost == 0 {
		c.recharge(&c.requestCost, protocol.Footprint(c.request))
	}
}
