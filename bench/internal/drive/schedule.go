package drive

import (
	"context"
	"math"
	"runtime"
	"time"
)

// epoch lets times be durations, which are cheaper to read and fit in a record.
var epoch = time.Now()

func now() time.Duration { return time.Since(epoch) }

// schedule says when a step's requests are due. They are evenly spaced, and dealt to the lanes in turn.
type schedule struct {
	start, end time.Duration
	rate       float64 // over all lanes; 0 is closed-loop
	lanes      int
}

func (s schedule) paced() bool { return s.rate > 0 }

func (s schedule) at(request int64) time.Duration {
	return s.start + time.Duration(float64(request)/s.rate*float64(time.Second))
}

func (s schedule) requests() int64 { return int64(math.Ceil((s.end - s.start).Seconds() * s.rate)) }

// lastCall is when a lane that is behind gives up on what it has not sent.
func (s schedule) lastCall() time.Duration {
	return s.end + max((s.end-s.start)/10, 250*time.Millisecond)
}

// pace nudges each lane when it has a request due.
func (s schedule) pace(ctx context.Context, lanes []lane) {
	const longestSleep = 50 * time.Millisecond // so that an interrupt is noticed
	for next, total := int64(0), s.requests(); next < total && ctx.Err() == nil; {
		t := now()
		if wait := s.at(next) - t; wait > 0 {
			sleep(min(wait, longestSleep))
			continue
		}
		due := max(next+1, min(total, int64((t-s.start).Seconds()*s.rate)))
		for next = max(next, due-int64(len(lanes))); next < due; next++ {
			lanes[next%int64(len(lanes))].nudge()
		}
		runtime.Gosched() // the lane then runs on this thread, which is already awake
	}
}

// cursor is one lane's place in a schedule.
type cursor struct {
	schedule
	next  int64
	tried bool // so that a lane that starts late still makes one attempt
}

// finished reports whether the lane will send no more.
func (c *cursor) finished(t time.Duration) bool {
	if !c.paced() {
		return c.tried && t >= c.end
	}
	return c.next >= c.requests() || c.tried && t >= c.lastCall()
}

// take returns the time from which the next request counts, if one is due at t.
func (c *cursor) take(t time.Duration) (intended time.Duration, ok bool) {
	if c.finished(t) {
		return 0, false
	}
	c.tried = true
	if !c.paced() {
		return t, true
	}
	if intended = c.at(c.next); intended > t {
		return 0, false
	}
	c.next += int64(c.lanes)
	return intended, true
}

// abandon reports what was never sent. Each such request has waited until t at least, and
// leaving that out would hide a stall at the end of a step.
func (c *cursor) abandon(t time.Duration, tally *tally) {
	if !c.paced() {
		return
	}
	lanes := int64(c.lanes)
	left := (c.requests() - c.next + lanes - 1) / lanes
	for group := max(left/100, 1); left > 0; left -= group {
		tally.addUnsent(t-c.at(c.next), min(group, left))
		c.next += group * lanes
	}
}
