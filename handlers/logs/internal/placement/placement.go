// Package placement chooses the brokers for new partitions. It is pure: the same brokers and the
// same random source give the same assignment. The first replica of each partition is its leader.
package placement

import (
	"cmp"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sluice/sluice/handlers/logs/internal/reject"
)

// Broker is a candidate. Leave out brokers that are shutting down. No rack counts as one rack.
type Broker struct {
	ID     int32
	Rack   string
	Fenced bool
}

// Modulo puts replica j of partition i on broker (i+j) mod n, in order of id, and ignores racks.
// Where that would make a fenced broker lead, the partition starts at the next unfenced one.
func Modulo(brokers []Broker, firstPartition, partitions, replicationFactor int) ([][]int32, error) {
	if err := checkRequest(brokers, partitions, replicationFactor); err != nil {
		return nil, err
	}
	brokers = sortedByID(brokers)
	assignment := newAssignment(partitions, replicationFactor)
	for i := range assignment {
		start := firstPartition + i
		for brokers[start%len(brokers)].Fenced {
			start++
		}
		for j := range replicationFactor {
			assignment[i] = append(assignment[i], brokers[(start+j)%len(brokers)].ID)
		}
	}
	return assignment, nil
}

// CheckManual refuses an assignment that cannot be carried out, with INVALID_REPLICA_ASSIGNMENT.
func CheckManual(brokers []Broker, assignment [][]int32) error {
	if len(assignment) == 0 {
		return reject.With(kerr.InvalidReplicaAssignment, "the assignment has no partitions")
	}
	fenced := make(map[int32]bool, len(brokers))
	for _, b := range brokers {
		fenced[b.ID] = b.Fenced
	}
	for i, replicas := range assignment {
		if len(replicas) == 0 {
			return reject.With(kerr.InvalidReplicaAssignment, "entry %d of the assignment has no replicas", i)
		}
		if len(replicas) != len(assignment[0]) {
			return reject.With(kerr.InvalidReplicaAssignment, "entry %d of the assignment has %d replicas, and entry 0 has %d", i, len(replicas), len(assignment[0]))
		}
		canLead := false
		for j, id := range replicas {
			isFenced, registered := fenced[id]
			if !registered {
				return reject.With(kerr.InvalidReplicaAssignment, "entry %d of the assignment names broker %d, which is not registered", i, id)
			}
			if slices.Contains(replicas[:j], id) {
				return reject.With(kerr.InvalidReplicaAssignment, "entry %d of the assignment names broker %d twice", i, id)
			}
			canLead = canLead || !isFenced
		}
		if !canLead {
			return reject.With(kerr.InvalidReplicaAssignment, "every broker in entry %d of the assignment is fenced", i)
		}
	}
	return nil
}

func checkRequest(brokers []Broker, partitions, replicationFactor int) error {
	switch {
	case replicationFactor <= 0:
		return reject.With(kerr.InvalidReplicationFactor, "the replication factor must be at least 1, and is %d", replicationFactor)
	case !slices.ContainsFunc(brokers, func(b Broker) bool { return !b.Fenced }):
		return reject.With(kerr.InvalidReplicationFactor, "no broker can lead: %d are registered, and none is unfenced", len(brokers))
	case replicationFactor > len(brokers):
		return reject.With(kerr.InvalidReplicationFactor, "the replication factor is %d, and only %d brokers are registered", replicationFactor, len(brokers))
	case partitions <= 0:
		return reject.With(kerr.InvalidPartitions, "the number of partitions must be at least 1, and is %d", partitions)
	}
	return nil
}

func sortedByID(brokers []Broker) []Broker {
	return slices.SortedFunc(slices.Values(brokers), func(a, b Broker) int { return cmp.Compare(a.ID, b.ID) })
}

// newAssignment returns empty replica lists that share one allocation and cannot grow into each other.
func newAssignment(partitions, replicationFactor int) [][]int32 {
	assignment, ids := make([][]int32, partitions), make([]int32, partitions*replicationFactor)
	for i := range assignment {
		start := i * replicationFactor
		assignment[i] = ids[start : start : start+replicationFactor]
	}
	return assignment
}
