package recordapi

import "github.com/sluice/sluice/handlers/groups"

// What a client sees of the protocol, and of the library's limits.
const (
	latest, earliest, largestTimestamp = -1, -2, -3

	offsetsTopic  = groups.OffsetsTopic
	maxFetchBytes = 55 << 20
	requestBudget = 256 << 20

	parallelFetchers = 4
)
