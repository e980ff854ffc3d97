//go:build !race

package reactor

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// A small transfer on a non-blocking socket is over in microseconds, so the scheduler need not be
// told of it, and recvfrom and sendto skip the file layer that read and write pass through.
const largestRawBytes = 64 << 10

func receive(fd int, p []byte) (int, error) {
	if len(p) > largestRawBytes {
		return unix.Read(fd, p)
	}
	return rawTransfer(unix.SYS_RECVFROM, fd, p, 0)
}

func send(fd int, p []byte) (int, error) {
	if len(p) > largestRawBytes {
		return unix.Write(fd, p)
	}
	return rawTransfer(unix.SYS_SENDTO, fd, p, unix.MSG_NOSIGNAL)
}

func rawTransfer(trap uintptr, fd int, p []byte, flags uintptr) (int, error) {
	n, _, errno := unix.RawSyscall6(trap, uintptr(fd), uintptr(unsafe.Pointer(unsafe.SliceData(p))), uintptr(len(p)), flags, 0, 0)
	if errno != 0 {
		return 0, errno
	}
	return int(n), nil
}
