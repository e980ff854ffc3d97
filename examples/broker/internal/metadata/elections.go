package metadata

import (
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sluice/sluice/examples/broker/internal/reject"
)

const uncleanSetting = "unclean.leader.election.enable"

// An Election asks for partitions to be led by their first replicas or, if Unclean, by any replica at all.
type Election struct {
	TopicID    [16]byte
	Partitions []int32
	Unclean    bool
}

// These are built once, since an election can earn thousands of them.
var (
	errNoPartition = reject.With(kerr.UnknownTopicOrPartition, "there is no such partition")
	errNotNeeded   = reject.With(kerr.ElectionNotNeeded, "the partition already has the leader asked for")
	errNoPreferred = reject.With(kerr.PreferredLeaderNotAvailable, "the first replica is down or not in sync")
	errNoReplica   = reject.With(kerr.EligibleLeadersNotAvailable, "every replica is down")
)

// with returns the partition after a change.
func (p Partition) with(leader int32, isr []int32) Partition {
	if leader != p.Leader {
		p.LeaderEpoch++
	}
	p.Leader, p.ISR = leader, isr
	p.PartitionEpoch++
	return p
}

// filter returns ids itself if it keeps them all.
func filter(ids []int32, keep func(int32) bool) []int32 {
	drop := func(id int32) bool { return !keep(id) }
	if !slices.ContainsFunc(ids, drop) {
		return ids
	}
	return slices.DeleteFunc(slices.Clone(ids), drop)
}

func first(ids []int32, wanted func(int32) bool) int32 {
	if i := slices.IndexFunc(ids, wanted); i >= 0 {
		return ids[i]
	}
	return NoLeader
}

// choose returns the leader and ISR that a partition should have, given the state of its brokers.
func (m *Image) choose(p Partition, unclean bool) (leader int32, isr []int32) {
	if isr = filter(p.ISR, m.active); len(isr) > 0 {
		if slices.Contains(isr, p.Leader) {
			return p.Leader, isr
		}
		return first(p.Replicas, func(id int32) bool { return slices.Contains(isr, id) }), isr
	}
	if p.Leader != NoLeader && !m.brokers[p.Leader].Fenced {
		return p.Leader, []int32{p.Leader} // shutting down with no successor, it serves for as long as it can
	}
	if unclean {
		if leader = first(p.Replicas, m.active); leader != NoLeader {
			return leader, []int32{leader}
		}
	}
	return NoLeader, p.ISR // each member has every committed record, so the first to return may lead
}

func (d *draft) settleAll() {
	for t := range d.Topics() {
		d.settle(t)
	}
}

func (d *draft) settle(t *Topic) {
	unclean := d.uncleanByDefault
	if value, set := t.Configs[uncleanSetting]; set {
		unclean = strings.EqualFold(value, "true")
	}
	edited := false
	for i, p := range t.Partitions {
		leader, isr := d.choose(p, unclean)
		if leader == p.Leader && slices.Equal(isr, p.ISR) {
			continue
		}
		if !edited {
			t, edited = d.edit(t), true
		}
		t.Partitions[i] = p.with(leader, isr)
	}
}

func (m *Image) partition(topicID [16]byte, index int32) (*Topic, Partition, error) {
	t := m.TopicByID(topicID)
	if t == nil || index < 0 || int(index) >= len(t.Partitions) {
		return nil, Partition{}, errNoPartition
	}
	return t, t.Partitions[index], nil
}

func (d *draft) elect(topicID [16]byte, index int32, unclean bool) error {
	t, p, err := d.partition(topicID, index)
	if err != nil {
		return err
	}
	leader, isr := p.Replicas[0], p.ISR
	switch {
	case !p.NeedsElection(unclean):
		return errNotNeeded
	case unclean:
		if leader, isr = d.choose(p, true); leader == NoLeader {
			return errNoReplica
		}
	case !d.canPrefer(p):
		return errNoPreferred
	}
	d.edit(t).Partitions[index] = p.with(leader, isr)
	return nil
}

// NeedsElection reports whether a preferred, or an unclean, election has anything to put right.
func (p Partition) NeedsElection(unclean bool) bool {
	if unclean {
		return p.Leader == NoLeader
	}
	return p.Leader != p.Replicas[0]
}

func (m *Image) canPrefer(p Partition) bool {
	return m.active(p.Replicas[0]) && slices.Contains(p.ISR, p.Replicas[0])
}

// PreferredElections returns elections that would succeed, for at most limit partitions.
func (m *Image) PreferredElections(limit int) (elections []Election) {
	for t := range m.Topics() {
		e := Election{TopicID: t.ID}
		for i, p := range t.Partitions {
			if limit > 0 && p.NeedsElection(false) && m.canPrefer(p) {
				e.Partitions = append(e.Partitions, int32(i))
				limit--
			}
		}
		if e.Partitions != nil {
			elections = append(elections, e)
		}
	}
	return elections
}
