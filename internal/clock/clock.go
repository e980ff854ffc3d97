// Package clock tells monotonic time in one word, at half the cost of time.Now.
package clock

import (
	"math"
	"sync/atomic"
	"time"
)

// Instant is a moment, in nanoseconds since the process started.
type Instant int64

// Never is later than any moment that will come.
const Never Instant = math.MaxInt64

var start = time.Now()

// Now returns the current moment.
func Now() Instant { return Instant(time.Since(start)) }

// At returns the moment that t names.
func At(t time.Time) Instant { return Instant(t.Sub(start)) }

// Add returns the moment d after t, or Never if that is out of range.
func (t Instant) Add(d time.Duration) Instant {
	if Instant(d) > Never-t {
		return Never
	}
	return t + Instant(d)
}

// Sub returns the time from earlier to t.
func (t Instant) Sub(earlier Instant) time.Duration { return time.Duration(t - earlier) }

// Time returns t on the wall clock.
func (t Instant) Time() time.Time { return start.Add(time.Duration(t)) }

// Alarm calls a function no later than the earliest moment asked for. It may ring early, so its
// owner checks its deadlines and sets it again. That lets a deadline move later at no cost.
// The zero value is ready; one goroutine at a time may use it.
type Alarm struct {
	timer *time.Timer
	at    atomic.Int64 // 0 unless a ring is to come; the caller's clock may be too old to tell
}

// Ringer is told when an alarm rings, on a goroutine of the runtime's.
type Ringer interface{ Ring() }

// Set makes the alarm ring by the moment at. Every call must pass the same ringer.
func (a *Alarm) Set(now, at Instant, r Ringer) {
	if pending := Instant(a.at.Load()); at == Never || pending != 0 && pending <= at {
		return
	}
	a.at.Store(int64(at))
	if a.timer != nil {
		a.timer.Reset(at.Sub(now))
		return
	}
	a.timer = time.AfterFunc(at.Sub(now), func() {
		a.at.Store(0)
		r.Ring()
	})
}

// Stop cancels the alarm.
func (a *Alarm) Stop() {
	if a.timer != nil {
		a.timer.Stop()
	}
	a.at.Store(0)
}
