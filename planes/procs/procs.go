// Package procs sets GOMAXPROCS for a program that serves with Sluice. The library never changes it
// by itself.
package procs

import (
	"os"
	"runtime"

	"go.uber.org/automaxprocs/maxprocs"
)

// headroom is the number of Ps beyond the CPUs: one for each processor of the two default planes,
// because a processor that waits for its sockets keeps its P until the runtime takes it back.
const headroom = 4

// Set sizes GOMAXPROCS to the CPUs that the process may use, container quota included, plus
// headroom for the event loops, and returns the result. Call it once, at the start of main. A
// GOMAXPROCS environment variable is left in force.
//
// Under a CPU quota the headroom lets a saturated server use up each period's allowance early, and
// the kernel then stops the whole process, control plane included, for the rest of that period.
// Where that matters, pin the container to whole CPUs instead of giving it a quota.
func Set() (int, error) {
	if os.Getenv("GOMAXPROCS") != "" {
		return runtime.GOMAXPROCS(0), nil
	}
	_, err := maxprocs.Set()
	n := runtime.GOMAXPROCS(0) + headroom
	runtime.GOMAXPROCS(n)
	return n, err
}
