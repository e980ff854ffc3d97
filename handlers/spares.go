package handlers

import (
	"reflect"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// spares is a worker's stock of calls.
type spares struct {
	handles []Call // never used yet; allocated a few at a time
	bodies  []*call

	// The messages of the run's previous call. They are dropped when the run ends, so a handler that
	// wrongly holds on to one can never reach another client's.
	request  kmsg.Request
	response kmsg.Response
	key      int16
}

const handlesPerAllocation, maxSpareBodies = 16, 32

func (s *spares) newCall() *Call {
	if len(s.handles) == 0 {
		s.handles = make([]Call, handlesPerAllocation)
	}
	c := &s.handles[0]
	s.handles = s.handles[1:]
	if last := len(s.bodies) - 1; last >= 0 {
		c.call, s.bodies = s.bodies[last], s.bodies[:last]
	} else {
		c.call = new(call)
	}
	return c
}

func (s *spares) recycle(c *Call) {
	*c.call = call{reply: c.reply} // which is empty, but may have a spare buffer
	if len(s.bodies) < maxSpareBodies {
		s.bodies = append(s.bodies, c.call)
	}
	c.call = nil
}

// messages returns an empty request and response.
func (s *spares) messages(key, version int16) (req kmsg.Request, resp kmsg.Response) {
	if s.request == nil || s.key != key {
		req = kmsg.RequestForKey(key)
		req.SetVersion(version)
		return req, req.ResponseKind()
	}
	req, resp = s.request, s.response
	s.dropMessages()
	wipe(req, resp)
	req.SetVersion(version)
	resp.SetVersion(version)
	resp.(interface{ Default() }).Default()
	return req, resp
}

// keepMessages takes those of a call that never left its worker.
func (s *spares) keepMessages(c *Call) {
	switch {
	case c.request == nil || c.delay != nil || c.kept || c.requestCost > 0:
	case c.poisons():
		wipe(c.request, c.response)
	default:
		s.request, s.response, s.key = c.request, c.response, c.key
	}
}

func (s *spares) dropMessages() { s.request, s.response = nil, nil }

func wipe(req kmsg.Request, resp kmsg.Response) {
	reflect.ValueOf(req).Elem().SetZero()
	reflect.ValueOf(resp).Elem().SetZero()
}
