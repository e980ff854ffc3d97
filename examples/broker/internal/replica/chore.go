package replica

import "time"

// A chore is disk work that requests wait for without holding a worker. It runs once at a time, and
// all the requests that arrive during one run share the next. It is guarded by Partition.mu.
type chore struct {
	do              func() error
	running, wanted bool
	err             error // from the last run, until another is asked for
}

// request needs mu.
func (p *Partition) request(c *chore) {
	c.wanted, c.err = true, nil
	if !c.running {
		c.running = true
		p.m.background.Go(func() { p.runWhileWanted(c) })
	}
}

func (p *Partition) runWhileWanted(c *chore) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for c.wanted {
		c.wanted = false
		p.mu.Unlock()
		err := c.do()
		p.mu.Lock()
		c.err = err
		if err == nil && p.lead != nil { // the high watermark may have been waiting for the disk
			p.advance(time.Now())
		}
		p.m.Committed.Notify(p)
	}
	c.running = false
}
