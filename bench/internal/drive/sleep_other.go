//go:build !linux

package drive

import "time"

// sleep can use Go's timers, as kqueue takes nanoseconds.
func sleep(d time.Duration) { time.Sleep(d) }
