// Package metadata is the cluster's state machine: brokers, topics, settings, assignments, leaders,
// in-sync replica sets (ISRs) and epochs. It is deterministic and does no IO, so every node that
// applies the same commands holds the same [Image].
package metadata

import (
	"cmp"
	"iter"
	"maps"
	"net"
	"slices"
	"strconv"

	"github.com/sluice/sluice/examples/broker/internal/cluster/trie"
	"github.com/sluice/sluice/handlers/acl"
)

// An Image is the cluster at one moment. Neither it nor anything reached from it ever changes.
// The zero value is a cluster that has not formed yet.
type Image struct {
	// Version is the position, in the controller's log, of the last command applied.
	Version   int64
	ClusterID string

	level            int // or 0 for the first
	uncleanByDefault bool
	defaultMinISR    int
	changes          int64
	eras             []era // oldest first
	nextProducerID   int64
	partitionCount   int
	accounts         *accounts // nil until the first change
	brokers          map[int32]Broker
	brokerConfigs    map[int32]map[string]string
	acls             *acl.Set

	ids       trie.Map[string, [16]byte] // by name
	topics    trie.Map[[16]byte, *Topic]
	unsettled trie.Map[[16]byte, [16]byte] // each id is its own value

	groups trie.Map[string, *configuredGroup]
}

// A Broker is one process's registration.
type Broker struct {
	ID int32
	// Epoch is the Version at which the process registered.
	Epoch int64
	Rack  string
	// Fenced is set until a broker has caught up, and once it has fallen silent.
	Fenced, ShuttingDown bool
	// Endpoints are where clients connect, by listener name. ReplicaAddr is the host:port that followers dial.
	Endpoints   map[string]Endpoint
	ReplicaAddr string
	// Incarnation is new for each process, and Directory for each data directory. Nodes show that they are
	// nodes by knowing the incarnation, so it is never logged or told to clients.
	Incarnation, Directory string

	// The controller sets the rest, from SecondLevel on. MinISR is the broker's default for
	// min.insync.replicas, and Killed says that the process before this one was.
	MinISR int  `json:",omitempty"`
	Killed bool `json:",omitempty"`
	// StartedFrom is the epoch that the directory goes on showing until the broker has opened its logs.
	StartedFrom int64 `json:",omitempty"`
	// Unregistered is set on a fenced broker that is gone for good. Only its old replicas still name it.
	Unregistered bool `json:",omitempty"`
}

// Ref names this registration.
func (b Broker) Ref() BrokerRef { return BrokerRef{ID: b.ID, Epoch: b.Epoch} }

// Active reports whether the broker may be given leaderships and join ISRs.
func (b Broker) Active() bool { return !b.Fenced && !b.ShuttingDown }

// An Endpoint is a listener's advertised address.
type Endpoint struct {
	Host string
	Port int32
}

func (e Endpoint) String() string { return net.JoinHostPort(e.Host, strconv.Itoa(int(e.Port))) }

// A Topic keeps its pointer from one Image to the next unless it has changed.
type Topic struct {
	Name string
	ID   [16]byte
	// Configs holds the settings that override the brokers' defaults.
	Configs    map[string]string
	Partitions []Partition
}

// Broker returns one that has ever registered, whatever has become of it.
func (m *Image) Broker(id int32) (Broker, bool) {
	b, ok := m.brokers[id]
	return b, ok
}

// Brokers returns every registered broker, in order of id.
func (m *Image) Brokers() []Broker {
	return slices.DeleteFunc(m.allBrokers(), func(b Broker) bool { return b.Unregistered })
}

func (m *Image) allBrokers() []Broker {
	return slices.SortedFunc(maps.Values(m.brokers), func(a, b Broker) int { return cmp.Compare(a.ID, b.ID) })
}

// Topic returns nil if no topic has the name.
func (m *Image) Topic(name string) *Topic { return m.topics.Get(m.ids.Get(name)) }

// TopicByID returns nil if no topic has the id.
func (m *Image) TopicByID(id [16]byte) *Topic { return m.topics.Get(id) }

// Size counts the topics, and all their partitions.
func (m *Image) Size() (topics, partitions int) { return m.topics.Len(), m.partitionCount }

// Topics yields every topic, in no particular order.
func (m *Image) Topics() iter.Seq[*Topic] { return m.topics.Values() }

// ChangedTopics yields the old and the new version of each topic that differs from an earlier Image's.
// One of them is nil if the topic has been created or deleted.
func (m *Image) ChangedTopics(since *Image) iter.Seq2[*Topic, *Topic] {
	return m.topics.ChangesSince(since.topics)
}

// UnsettledTopics yields those with a partition that is being reassigned, has a replica out of sync
// or is not led by its first replica. A healthy cluster has none.
func (m *Image) UnsettledTopics() iter.Seq[*Topic] {
	return func(yield func(*Topic) bool) {
		for id := range m.unsettled.Values() {
			if !yield(m.TopicByID(id)) {
				return
			}
		}
	}
}

// SortedTopics returns every topic, in order of name.
func (m *Image) SortedTopics() []*Topic { return SortByName(m.Topics()) }

// SortByName collects topics in order of name.
func SortByName(topics iter.Seq[*Topic]) []*Topic {
	return slices.SortedFunc(topics, func(a, b *Topic) int { return cmp.Compare(a.Name, b.Name) })
}

func (m *Image) active(id int32) bool {
	b, ok := m.brokers[id]
	return ok && b.Active()
}
