package group

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers/groups/internal/assign"
	"github.com/sluice/sluice/handlers/journal"
)

var modelTopics = []string{"audit", "orders", "outbox"}

// A model is a group whose members come and go under both protocols, while all else goes wrong too.
// Time passes only in rounds in which every process acts, so none that is alive is ever timed out.
type model struct {
	*world
	random    *rand.Rand
	processes [6]process
	started   int
	lastTopic byte
}

// A process has one of its fields set, or none if it is not running.
type process struct {
	beater     *beater
	cooperator *cooperator
}

func TestNoPartitionHasTwoOwnersAndEveryOneGetsOne(t *testing.T) {
	t.Parallel()
	seeds := uint64(60)
	if os.Getenv("SLUICE_FULL") != "" {
		seeds = 10_000
	}
	for seed := range seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			m := &model{world: newWorld(t), random: rand.New(rand.NewPCG(seed, 848)), lastTopic: 2}
			m.timing.Assignment = time.Duration(seed%2) * time.Second
			m.topicIDs["ledger"] = 255
			require.Nil(t, m.consumer().commit("ledger", 7, ""))
			for range 3 {
				for range 150 {
					m.disturb()
					m.owners()
				}
				m.settleDown()
			}
			require.EqualValues(t, 7, m.committed("ledger"))
			m.expectNothingLeft()
		})
	}
}

func (m *model) disturb() {
	slot := m.random.IntN(len(m.processes))
	switch n := m.random.IntN(100); {
	case n < 55:
		m.act(slot, false)
	case n < 62:
		m.act(slot, true)
	case n < 65:
		m.failure = kerr.CoordinatorNotAvailable
		m.act(slot, false)
		m.failure = nil
	case n < 75:
		m.stop(slot)
		m.start(slot)
	case n < 81:
		m.stop(slot)
	case n < 83:
		m.processes[slot] = process{} // it crashes
	case n < 87:
		m.subscribe(m.processes[slot])
	case n < 90:
		m.changeTopic()
	case n < 94:
		m.reload()
	default:
		m.round()
	}
}

func (m *model) act(slot int, loseReply bool) {
	switch p := m.processes[slot]; {
	case p.cooperator != nil:
		p.cooperator.act(loseReply)
	case p.beater == nil:
	case loseReply:
		p.beater.loseReply()
	case m.random.IntN(2) == 0:
		m.beat(p.beater)
	default:
		m.beat(p.beater.release())
	}
}

func (m *model) beat(b *beater) {
	switch err := b.try(); err {
	case nil, kerr.CoordinatorNotAvailable, kerr.UnreleasedInstanceID:
	case kerr.FencedMemberEpoch: // after more than one lost reply
		b.MemberEpoch, b.owns, b.assigned = 0, partitions{}, nil
	default:
		require.Fail(m.t, "a live member was refused", err.Message)
	}
}

func (m *model) round() {
	m.pass(time.Second)
	for _, p := range m.processes {
		if p.beater != nil {
			m.beat(p.beater.release())
		} else if p.cooperator != nil {
			p.cooperator.act(false)
		}
		m.owners()
	}
}

func (m *model) start(slot int) {
	var instanceID *string
	if slot < 2 {
		instanceID = new(fmt.Sprint("instance-", slot))
	}
	m.started++
	p := &m.processes[slot]
	if classicShare := m.started / 8 % 3; m.random.IntN(2) < classicShare { // none, half, and then all
		p.cooperator = &cooperator{
			world: m.world, instanceID: instanceID, owns: partitions{}, assigned: partitions{}, generation: -1,
		}
	} else {
		p.beater = m.beater(fmt.Sprint("member-", m.started))
		p.beater.InstanceID = instanceID
		p.beater.ServerAssignor = new(m.Consumer.Assignors[m.random.IntN(2)])
	}
	m.subscribe(*p)
}

func (m *model) stop(slot int) {
	switch p := m.processes[slot]; {
	case p.beater != nil && p.beater.InstanceID != nil:
		_ = p.beater.quit(-2)
	case p.beater != nil:
		_ = p.beater.quit(-1)
	case p.cooperator != nil && p.cooperator.instanceID == nil:
		m.Leave(m.now, "g", []kmsg.LeaveGroupRequestMember{{MemberID: p.cooperator.id}})
	}
	m.processes[slot] = process{}
}

func (m *model) subscribe(p process) {
	topics := slices.DeleteFunc(slices.Clone(modelTopics), func(string) bool { return m.random.IntN(3) == 0 })
	if p.cooperator != nil {
		p.cooperator.topics, p.cooperator.mustJoin = topics, true
	} else if p.beater != nil {
		pattern := []string{"", "", "o", "au"}[m.random.IntN(4)]
		p.beater.SubscribedTopicNames, p.beater.SubscribedTopicRegex, p.beater.terse = topics, &pattern, false
	}
}

func (m *model) changeTopic() {
	switch name := modelTopics[m.random.IntN(len(modelTopics))]; {
	case m.topicIDs[name] == 0:
		m.lastTopic++
		m.topicIDs[name] = m.lastTopic
	case m.random.IntN(2) == 0:
		delete(m.topicIDs, name)
	default:
		m.grown[name]++
	}
	m.revision++
}

// reload fails over, often to a journal that has been compacted and is in no order at all.
func (m *model) reload() {
	if m.random.IntN(3) > 0 {
		m.log = compacted(m.log, m.random.IntN(2) == 0)
		m.random.Shuffle(len(m.log), func(i, j int) { m.log[i], m.log[j] = m.log[j], m.log[i] })
	}
	before, bytes := m.consumerGroup(), m.Budget.used.Load()
	m.failOver()
	require.Equal(m.t, before, m.consumerGroup())
	if before.State != "" {
		require.Equal(m.t, bytes, m.Budget.used.Load())
	}
}

func compacted(log []journal.Record, keepTombstones bool) (kept []journal.Record) {
	seen := map[string]bool{}
	for _, r := range slices.Backward(log) {
		if !seen[string(r.Key)] && (r.Value != nil || keepTombstones) {
			kept = append(kept, r)
		}
		seen[string(r.Key)] = true
	}
	return kept
}

func (p process) view() (topics []string, owns partitions) {
	switch {
	case p.cooperator != nil:
		return p.cooperator.topics, p.cooperator.owns
	case p.beater == nil:
		return nil, nil
	case *p.beater.SubscribedTopicRegex != "":
		topics = p.beater.matching(*p.beater.SubscribedTopicRegex)
	}
	return append(topics, p.beater.SubscribedTopicNames...), p.beater.owns
}

// owners returns the slot that is reading each partition of the topics that exist.
func (m *model) owners() map[assign.Partition]int {
	owners := map[assign.Partition]int{}
	for slot, p := range m.processes {
		_, owns := p.view()
		for partition := range owns {
			if other, taken := owners[partition]; taken {
				require.Failf(m.t, "two owners", "%v is owned by %d and %d", partition, other, slot)
			}
			if _, exists := m.NameOf(partition.Topic); exists {
				owners[partition] = slot
			}
		}
	}
	return owners
}

func (m *model) settleDown() {
	for range 2 {
		for range 30 {
			m.round()
		}
		for _, p := range m.processes {
			if p.cooperator != nil && m.consumerGroup().State == "" { // a classic leader watches the topics itself
				p.cooperator.mustJoin = true
			}
		}
	}
	for range 12 {
		m.round()
	}
	require.Contains(m.t, []string{"Stable", "Empty"}, m.List()[0].GroupState)
	owners, wanted := m.owners(), partitions{}
	for slot, p := range m.processes {
		topics, _ := p.view()
		for _, topic := range topics {
			id, count := m.Named(topic)
			for index := range int32(count) {
				wanted[assign.Partition{Topic: id, Index: index}] = true
			}
		}
		for partition, owner := range owners {
			if name, _ := m.NameOf(partition.Topic); owner == slot {
				require.Contains(m.t, topics, name)
			}
		}
	}
	require.Equal(m.t,
		slices.SortedFunc(maps.Keys(wanted), assign.Compare), slices.SortedFunc(maps.Keys(owners), assign.Compare))
}

func (m *model) expectNothingLeft() {
	m.pass(2 * retention)
	require.Empty(m.t, m.List())
	require.Zero(m.t, m.Budget.used.Load())
	require.Empty(m.t, compacted(m.log, false))
}
