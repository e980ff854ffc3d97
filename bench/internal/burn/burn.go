// Package burn spends CPU time on behalf of a handler.
//
// The work is a fixed amount of arithmetic. A loop that watched the clock would
// count the time it spent descheduled, and so do less work in whichever server
// has the most threads.
package burn

import (
	"fmt"
	"runtime"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// Work is an amount of computation, in steps. The zero value costs nothing.
type Work int64

// Calibrate returns the work that takes this machine d of CPU time.
func Calibrate(d time.Duration) (Work, error) {
	if d <= 0 {
		return 0, nil
	}
	// A thread's clock times a goroutine only while it stays on that thread.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()

	const trial Work = 1 << 20
	var costs [15]time.Duration
	for i := range costs {
		before, err := threadTime()
		if err != nil {
			return 0, err
		}
		trial.Do()
		after, err := threadTime()
		if err != nil {
			return 0, err
		}
		costs[i] = after - before
	}
	slices.Sort(costs[:])
	return Work(float64(trial) * float64(d) / float64(costs[len(costs)/2])), nil
}

// Do performs the work.
func (w Work) Do() {
	if w > 0 {
		runtime.KeepAlive(xorshift(w))
	}
}

// xorshift is a chain in which each step needs the last and none needs memory,
// so caches and sibling threads barely change its cost. It is not inlined, so
// that calibration and every server run the same instructions.
//
//go:noinline
func xorshift(steps Work) uint64 {
	x := uint64(steps)
	for range steps {
		x ^= x << 13
		x ^= x >> 7
		x ^= x << 17
	}
	return x
}

func threadTime() (time.Duration, error) {
	var ts unix.Timespec
	if err := unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &ts); err != nil {
		return 0, fmt.Errorf("read the thread's CPU clock: %w", err)
	}
	return time.Duration(ts.Nano()), nil
}
