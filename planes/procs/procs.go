// Package procs sets GOMAXPROCS for a program that serves with Sluice. The library never changes it
// by itself.
package procs

import (
	"os"
	"runtime"

	"go.uber.org/automaxprocs/maxprocs"

	"github.com/sluice/sluice/internal/machine"
)

// spare is for the control plane's processor and worker, the acceptors and the timers.
const spare = 4

// Each garbage collection involves every P, and the runtime collects a small heap as often with many Ps as
// with few. The ballast makes that rarer. It is never touched, so only the garbage that it allows is resident.
const ballastBytes = 4 << 20

var ballast []byte //nolint:unused // only the collector looks at it

// Set sizes GOMAXPROCS so that the control plane never waits for a P, and returns the result. Call
// it once, at the start of main. A GOMAXPROCS environment variable is left in force.
//
// Each worker and processor that a data plane has by default gets a P, so it is the kernel that
// shares out the CPUs, and the kernel prefers a thread that has been asleep. To make up for what
// more Ps cost the garbage collector, Set adds 4 MiB to the live heap.
//
// Under a CPU quota, a saturated server can then use up each period's allowance early. The kernel
// stops the whole process, control plane included, for the rest of that period. Where that matters,
// pin the container to whole CPUs instead of giving it a quota.
func Set() (int, error) {
	if os.Getenv("GOMAXPROCS") != "" {
		return runtime.GOMAXPROCS(0), nil
	}
	_, err := maxprocs.Set()
	n := max(runtime.GOMAXPROCS(0), machine.Workers()) + machine.Processors() + spare
	runtime.GOMAXPROCS(n)
	ballast = make([]byte, ballastBytes)
	return n, err
}
