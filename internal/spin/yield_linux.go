package spin

import "golang.org/x/sys/unix"

// Supported says whether this system can spin without keeping other threads from the CPU.
const Supported = true

// Yield gives the CPU to any other thread that wants it.
func Yield() { _, _ = unix.RawSyscallNoError(unix.SYS_SCHED_YIELD, 0, 0, 0) }
