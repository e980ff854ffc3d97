// Package machine sizes things to the CPUs that the process may use.
package machine

import "runtime"

// The runtime's own choice allows for a container's quota. It is read before procs.Set adds to it.
var cpus = min(runtime.GOMAXPROCS(0), runtime.NumCPU())

// CPUs returns how many CPUs the process could keep busy when it started.
func CPUs() int { return cpus }

// Processors returns the default number of a data plane's processors.
func Processors() int { return min(max(cpus/2, 2), 32) }

// Workers returns the default number of a data plane's workers.
func Workers() int { return max(cpus, 8) }
