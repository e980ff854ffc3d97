package replica

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/examples/broker/internal/cluster/metadata"
	"github.com/sluice/sluice/protocol/records"
)

// A meter counts a topic's traffic on this broker. It outlives the replicas, so it never falls when one moves away.
type meter struct{ producedBytes, producedRecords, consumedBytes atomic.Int64 }

func (m *meter) countProduced(b records.Batch) {
	m.producedBytes.Add(b.Size())
	m.producedRecords.Add(int64(b.Count()))
}

// A Census is what a broker holds at one moment.
type Census struct {
	Topics []TopicUsage
	// Followers has an entry for each broker that follows a partition which this one leads.
	Followers map[int32]Backlog
	// LogFaults counts the failed writes and syncs, and the findings of damage, since the start.
	LogFaults int64
	// OldestTransaction is the longest that one has been open in a partition that this broker leads.
	OldestTransaction time.Duration
}

// TopicUsage is a topic's share of a broker. Traffic is that of clients, and not of replication.
type TopicUsage struct {
	ID   [16]byte
	Name string

	LogBytes, ProducedBytes, ProducedRecords, ConsumedBytes int64
}

// A Backlog compares a follower's logs with its leader's.
type Backlog struct {
	// ExpectedBytes is the size of the leader's logs. MissingBytes estimates how much of that the
	// follower is not known to hold, where it is out of sync.
	ExpectedBytes, MissingBytes int64
}

// Census visits every replica, and takes no lock that is ever held across IO.
func (m *Manager) Census() Census {
	topics := m.held.Load().topics
	c := Census{Topics: make([]TopicUsage, 0, topics.Len()), Followers: map[int32]Backlog{}, LogFaults: m.logFaults.Load()}
	for t := range topics.Values() {
		usage, hostsAny := t.usage(), false
		for index, p := range t.hosted {
			hostsAny = hostsAny || p != nil
			if p == nil || p.broken != nil {
				continue
			}
			size := p.log.Size()
			usage.LogBytes += size
			if state := &t.Partitions[index]; state.Leader == m.opts.NodeID {
				p.addBacklogs(c.Followers, state, size)
				if open, since := p.OpenTransactions(); open > 0 {
					c.OldestTransaction = max(c.OldestTransaction, time.Since(since))
				}
			}
		}
		if hostsAny {
			c.Topics = append(c.Topics, usage)
		}
	}
	return c
}

func (t *hostedTopic) usage() TopicUsage {
	return TopicUsage{
		ID: t.ID, Name: t.Name, ConsumedBytes: t.meter.consumedBytes.Load(),
		ProducedBytes: t.meter.producedBytes.Load(), ProducedRecords: t.meter.producedRecords.Load(),
	}
}

func (p *Partition) addBacklogs(followers map[int32]Backlog, state *metadata.Partition, size int64) {
	for _, id := range state.Replicas {
		if id == state.Leader {
			continue
		}
		backlog := followers[id]
		backlog.ExpectedBytes += size
		if !slices.Contains(state.ISR, id) {
			backlog.MissingBytes += min(p.log.SizeFrom(p.followerEnd(id)), size)
		}
		followers[id] = backlog
	}
}

// followerEnd is -1 if that is not known.
func (p *Partition) followerEnd(id int32) int64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.lead == nil || p.lead.followers[id] == nil {
		return -1
	}
	return p.lead.followers[id].end
}
