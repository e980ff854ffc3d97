package api

// What a client sees of the protocol, and of the library's limits.
const (
	brokerEndpoints, controllerEndpoints = 1, 2

	maxEntries       = 20_000
	maxTopicChanges  = 2000
	maxAutoCreations = 16
)
