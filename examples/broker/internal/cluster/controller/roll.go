package controller

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/sluice/sluice/examples/broker/internal/cluster/metadata"
)

const (
	// observerRetention is how long a node that has fallen silent is still listed, as in Kafka.
	observerRetention = 5 * time.Minute

	maxStrangers = 100
)

// A Node is what a process says of itself with each Fetch. It stays out of the log, where a voter
// of an older release could not read it. Such a node says nothing, and so holds the level back.
type Node struct {
	ID int32
	// BrokerEpoch is 0 on a node that is only a voter.
	BrokerEpoch int64
	// Level is the highest feature level that it understands and that its settings allow.
	Level int
	// MinISR is its default for min.insync.replicas.
	MinISR int
	// CanVote is set if it has the controller's role, whether or not it is one of the voters.
	CanVote   bool   `json:",omitempty"`
	Directory string `json:",omitempty"`
	// Roster is the checksum of the last one that it was sent.
	Roster uint32 `json:",omitempty"`
}

// A roll holds what each node has last said. It is safe for concurrent use.
type roll struct {
	mu    sync.Mutex
	nodes map[int32]answer
	// gone are the brokers that could not be unregistered yet, for want of the feature level.
	gone map[int32]metadata.BrokerRef
}

type answer struct {
	Node
	version int64 // of its image
	at      time.Time
}

// record has room for every member of the cluster, and for a few nodes that may become one.
func (r *roll) record(heard answer, isMember func(int32) bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.nodes == nil {
		r.nodes = map[int32]answer{}
	}
	if _, known := r.nodes[heard.ID]; !known && !isMember(heard.ID) {
		strangers := slices.DeleteFunc(slices.Collect(maps.Keys(r.nodes)), isMember)
		if len(strangers) >= maxStrangers {
			delete(r.nodes, slices.MinFunc(strangers, func(a, b int32) int { return r.nodes[a].at.Compare(r.nodes[b].at) }))
		}
	}
	r.nodes[heard.ID] = heard
}

func (r *roll) of(id int32) answer {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.nodes[id]
}

// heardSince returns the answers in order of id.
func (r *roll) heardSince(since time.Time) []answer {
	r.mu.Lock()
	defer r.mu.Unlock()
	all := slices.SortedFunc(maps.Values(r.nodes), func(a, b answer) int { return cmp.Compare(a.ID, b.ID) })
	return slices.DeleteFunc(all, func(a answer) bool { return a.at.Before(since) })
}

// giveUpOn returns every broker that has been given up on in this term.
func (r *roll) giveUpOn(ref metadata.BrokerRef) []metadata.BrokerRef {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.gone == nil {
		r.gone = map[int32]metadata.BrokerRef{}
	}
	r.gone[ref.ID] = ref
	return slices.Collect(maps.Values(r.gone))
}
