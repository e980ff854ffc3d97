package metadata

import (
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sluice/sluice/examples/broker/internal/reject"
)

const (
	uncleanSetting = "unclean.leader.election.enable"
	minISRSetting  = "min.insync.replicas"
)

// MaxElections is how many partitions one command can elect within its size limit, even if each is in a topic of its own.
const MaxElections = 5000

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
	errNoReplica   = reject.With(kerr.EligibleLeadersNotAvailable, "no replica is up and has reported its log")
)

// rules are the settings of a topic that elections go by.
type rules struct {
	unclean bool
	minISR  int // 0 below SecondLevel
}

func (m *Image) rulesFor(t *Topic) rules { return m.defaultRules().with(t.Configs) }

// defaultRules lays what is stored for all brokers over what their files say.
func (m *Image) defaultRules() rules {
	return rules{unclean: m.uncleanByDefault, minISR: m.defaultMinISR}.with(m.brokerConfigs[AllBrokers])
}

func (r rules) with(configs map[string]string) rules {
	if value, set := configs[uncleanSetting]; set {
		r.unclean = strings.EqualFold(value, "true")
	}
	if value, set := configs[minISRSetting]; set && r.minISR > 0 {
		if own, err := strconv.Atoi(strings.TrimSpace(value)); err == nil {
			r.minISR = max(own, 1)
		}
	}
	return r
}

// led returns the partition with the leader and ISR that it should have, given the state of its brokers.
func (m *Image) led(p Partition, unclean bool) Partition {
	if slices.ContainsFunc(p.Unheard, m.active) {
		p.Leader = NoLeader
	}
	live := filter(p.ISR, m.active)
	switch {
	case p.Leader == NoLeader && p.ComparesCopies():
		p = m.compared(p, unclean)
	case len(live) > 0:
		p = p.withISR(live)
		if !p.inSync(p.Leader) {
			p.Leader = first(p.Replicas, p.inSync)
		}
	case p.inSync(p.Leader) && !m.brokers[p.Leader].Fenced:
		p = p.withISR([]int32{p.Leader}) // shutting down with no successor, it serves for as long as it can
	case unclean && !p.ComparesCopies() && slices.ContainsFunc(p.Replicas, m.active):
		p.Leader = first(slices.Concat(p.Original(), p.Adding), m.active) // a new replica may have copied nothing yet
		p.ISR = []int32{p.Leader}
	default:
		p.Leader = NoLeader // the ISR stays, as each of its members had every committed record
	}
	return p
}

// settled is led, and also completes a reassignment that is ready.
func (m *Image) settled(p Partition, r rules) Partition {
	p = m.led(p.withMinISR(r.minISR), r.unclean)
	if p.Leader != NoLeader && m.canComplete(p) {
		leader := p.Leader
		p = p.confinedTo(p.Target()).withMinISR(r.minISR)
		p.Leader = leader // so that one which is leaving hands over to the ISR
		p = m.led(p, false)
	}
	return p
}

func (d *draft) settleAll() {
	for t := range d.Topics() {
		d.settle(t)
	}
}

func (d *draft) settle(t *Topic) {
	r := d.rulesFor(t)
	for i, p := range t.Partitions {
		t = d.update(t, int32(i), d.settled(p, r))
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
		p = d.settled(p, rules{unclean: true, minISR: d.rulesFor(t).minISR})
		if p.Leader == NoLeader {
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
	return p.Leader != NoLeader && m.active(p.Replicas[0]) && p.inSync(p.Replicas[0])
}

// PreferredElections returns elections that would succeed, for at most limit partitions.
func (m *Image) PreferredElections(limit int) (elections []Election) {
	for t := range m.UnsettledTopics() {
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
