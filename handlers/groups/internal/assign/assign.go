// Package assign shares partitions among the members of a consumer group, as Kafka's server-side
// assignors do. Its results depend only on its arguments.
package assign

import (
	"bytes"
	"cmp"
	"slices"
)

// A Partition is known by its topic's id, so one of a topic that is made again is a different one.
type Partition struct {
	Topic [16]byte
	Index int32
}

// Compare orders partitions by topic and then by index.
func Compare(a, b Partition) int {
	return cmp.Or(bytes.Compare(a.Topic[:], b.Topic[:]), cmp.Compare(a.Index, b.Index))
}

// A Topic is one that some member subscribes to.
type Topic struct {
	ID         [16]byte
	Partitions int
}

// A Member is what an assignor knows of one.
type Member struct {
	Topics   []int       // indexes of the topics that it subscribes to, ascending
	Previous []Partition // its last assignment, sorted
}

// An Assignor gives every partition to one subscriber, and returns each member's share, sorted.
type Assignor func(topics []Topic, members []Member) [][]Partition

// Named returns the assignor that Kafka knows by a name, or nil.
func Named(name string) Assignor {
	switch name {
	case "uniform":
		return Uniform
	case "range":
		return Range
	}
	return nil
}

// Range cuts each topic into one run for each subscriber, in the members' order. Topics with the
// same subscribers and size are therefore cut alike, which a join of them needs.
func Range(topics []Topic, members []Member) [][]Partition {
	shares := make([][]Partition, len(members))
	for t, subscribers := range subscribersOf(topics, members) {
		next := 0
		for i, m := range subscribers {
			left := len(subscribers) - i
			end := next + (topics[t].Partitions-next+left-1)/left
			for ; next < end; next++ {
				shares[m] = append(shares[m], Partition{topics[t].ID, int32(next)})
			}
		}
	}
	return sorted(shares)
}

func subscribersOf(topics []Topic, members []Member) [][]int {
	subscribers := make([][]int, len(topics))
	for m, member := range members {
		for _, t := range member.Topics {
			subscribers[t] = append(subscribers[t], m)
		}
	}
	return subscribers
}

func sorted(shares [][]Partition) [][]Partition {
	for _, share := range shares {
		slices.SortFunc(share, Compare)
	}
	return shares
}
