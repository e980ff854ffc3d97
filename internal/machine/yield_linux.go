package machine

import "golang.org/x/sys/unix"

// YieldThread gives the CPU to any other thread that wants it.
func YieldThread() { _, _ = unix.RawSyscallNoError(unix.SYS_SCHED_YIELD, 0, 0, 0) }
