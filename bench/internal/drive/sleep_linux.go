package drive

import (
	"time"

	"golang.org/x/sys/unix"
)

// sleep is precise to some microseconds. Go's timers round up to epoll's millisecond, which would
// be counted as latency. If either call fails or is cut short, the caller sleeps again.
func sleep(d time.Duration) {
	_ = unix.Prctl(unix.PR_SET_TIMERSLACK, 1, 0, 0, 0)
	length := unix.NsecToTimespec(int64(d))
	_ = unix.Nanosleep(&length, nil)
}
