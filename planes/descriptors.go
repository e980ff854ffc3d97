package planes

import (
	"math"
	"syscall"
)

// descriptorShares divides the process's limit on descriptors, so that data connections cannot take
// those that the control plane and the program's files need.
type descriptorShares struct {
	data    int
	spare   int // more for the data plane, which only exempt listeners and clients being turned away may use
	control int
}

// shareDescriptors leaves the program a quarter of the limit, up to 4,096, besides what any process
// needs for its standard streams, listeners, pollers and the files that it has open for a moment.
func shareDescriptors(limit, processors int) descriptorShares {
	const forAnyProcess, perProcessor = 36, 4
	program := min(limit/4, 4096) + forAnyProcess + perProcessor*processors
	shares := descriptorShares{spare: min(limit/16, 1024), control: min(max(limit/16, 1), 10_000)}
	left := limit - program - shares.spare - shares.control
	shares.data = min(max(left, limit/8, 1), 1_000_000)
	return shares
}

func descriptorLimit() int {
	var limit syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) != nil {
		return math.MaxInt32
	}
	return int(min(limit.Cur, math.MaxInt32))
}

// socketCeiling is how many sockets a plane may hold in all. A program that sets a count above the
// default has taken charge of its descriptors, as has one that gives an exempt listener a count.
func socketCeiling(plane string, limits *Limits, listeners []Listener) int {
	shares := shareDescriptors(descriptorLimit(), limits.Processors)
	if plane == controlName || limits.MaxConnections > shares.data {
		return math.MaxInt
	}
	ceiling := shares.data + shares.spare
	for _, l := range listeners {
		if l.Exempt {
			ceiling += l.MaxConnections
		}
	}
	return ceiling
}
