//go:build !linux

package usage

import (
	"runtime"

	"golang.org/x/sys/unix"
)

// residentBytes settles for the peak, which needs no cgo. The two are close in
// a process that is young and still growing.
func residentBytes() (int64, error) {
	var rusage unix.Rusage
	err := unix.Getrusage(unix.RUSAGE_SELF, &rusage)
	if runtime.GOOS == "darwin" {
		return int64(rusage.Maxrss), err
	}
	return int64(rusage.Maxrss) << 10, err
}
