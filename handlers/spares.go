package handlers

// spares is a worker's stock of calls.
type spares struct {
	handles []Call // never used yet; allocated a few at a time
	bodies  []*call
}

const handlesPerAllocation, maxSpareBodies = 8, 32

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
	*c.call = call{}
	if len(s.bodies) < maxSpareBodies {
		s.bodies = append(s.bodies, c.call)
	}
	c.call = nil
}
