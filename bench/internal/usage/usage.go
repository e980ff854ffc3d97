// Package usage reads what the calling process has consumed.
package usage

import (
	"fmt"
	"runtime"
	"time"

	"golang.org/x/sys/unix"
)

// Snapshot is a process's consumption at one moment.
type Snapshot struct {
	CPU           time.Duration // user and system time since the start
	Allocations   uint64        // heap objects since the start
	ResidentBytes int64
}

// Read takes a snapshot. It stops the world briefly, so call it between
// measurements.
func Read() (Snapshot, error) {
	cpu, err := CPU()
	if err != nil {
		return Snapshot{}, err
	}
	resident, err := residentBytes()
	if err != nil {
		return Snapshot{}, fmt.Errorf("read resident memory: %w", err)
	}
	// Unlike runtime/metrics, this includes what each P has yet to report.
	var heap runtime.MemStats
	runtime.ReadMemStats(&heap)
	return Snapshot{
		CPU:           cpu,
		Allocations:   heap.Mallocs,
		ResidentBytes: resident,
	}, nil
}

// CPU returns the user and system time since the start.
func CPU() (time.Duration, error) {
	var rusage unix.Rusage
	if err := unix.Getrusage(unix.RUSAGE_SELF, &rusage); err != nil {
		return 0, fmt.Errorf("read CPU time: %w", err)
	}
	return time.Duration(rusage.Utime.Nano() + rusage.Stime.Nano()), nil
}
