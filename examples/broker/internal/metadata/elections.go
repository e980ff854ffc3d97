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

// led returns the partition with the leader and ISR that it should have, given the state of its brokers.
func (m *Image) led(p Partition, unclean bool) Partition {
	switch live := filter(p.ISR, m.active); {
	case len(live) > 0:
		if p.ISR = live; !p.inSync(p.Leader) {
			p.Leader = first(p.Replicas, p.inSync)
		}
	case p.Leader != NoLeader && !m.brokers[p.Leader].Fenced:
		p.ISR = []int32{p.Leader} // shutting down with no successor, it serves for as long as it can
	case unclean && slices.ContainsFunc(p.Replicas, m.active):
		p.Leader = first(slices.Concat(p.Original(), p.Adding), m.active) // a new replica may have copied nothing yet
		p.ISR = []int32{p.Leader}
	default:
		p.Leader = NoLeader // each member of the ISR has every committed record, so the first to return may lead
	}
	return p
}

// settled is led, and also completes a reassignment that is ready.
func (m *Image) settled(p Partition, unclean bool) Partition {
	if p = m.led(p, unclean); m.canComplete(p) {
		p = m.led(p.confinedTo(p.Target()), false)
	}
	return p
}

func (m *Image) allowsUnclean(t *Topic) bool {
	if value, set := t.Configs[uncleanSetting]; set {
		return strings.EqualFold(value, "true")
	}
	return m.uncleanByDefault
}

func (d *draft) settleAll() {
	for t := range d.Topics() {
		d.settle(t)
	}
}

func (d *draft) settle(t *Topic) {
	unclean := d.allowsUnclean(t)
	for i, p := range t.Partitions {
		t = d.update(t, int32(i), d.settled(p, unclean))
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
	switch {
	case !p.NeedsElection(unclean):
		return errNotNeeded
	case unclean:
		if p = d.settled(p, true); p.Leader == NoLeader {
			return errNoReplica
		}
	case d.canPrefer(p):
		p.Leader = p.Replicas[0]
	default:
		return errNoPreferred
	}
	d.update(t, index, p)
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
	return m.active(p.Replicas[0]) && p.inSync(p.Replicas[0])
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
