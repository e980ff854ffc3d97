package group

import (
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers/groups/internal/consumer"
)

type state uint8

const (
	empty      state = iota
	preparing        // collecting JoinGroup requests
	completing       // waiting for the leader's SyncGroup
	stable
)

func (s state) String() string {
	return [...]string{"Empty", "PreparingRebalance", "CompletingRebalance", "Stable"}[s]
}

type group struct {
	id                     string
	state                  state
	since                  time.Time // of the state
	generation             int32
	protocolType, protocol string

	members []*member // oldest first
	byID    map[string]*member
	static  map[string]*member // by instance id
	leader  *member
	invited map[string]time.Time // ids given out with MEMBER_ID_REQUIRED, and when they lapse

	gatherUntil time.Time // a first rebalance does not end before this
	phaseEnds   time.Time // for the joins, and then for the syncs

	// consumer is set under the consumer protocol. The fields above are then those of an empty group.
	consumer *consumer.Group

	offsets map[topicPartition]offset

	memberBytes, offsetBytes int // charged to the budget
	due                      time.Time
	slot                     int // in the timetable
}

// A Client is who sent a request.
type Client = consumer.Client

type member struct {
	id         string
	instanceID *string // set for a static member (KIP-345)
	client     Client

	session, rebalanceTimeout time.Duration
	protocols                 []kmsg.JoinGroupRequestProtocol // most preferred first
	assignment                []byte

	expires  time.Time
	isNew    bool // it has not yet been part of a generation
	owesSync bool
	joining  func(kmsg.JoinGroupResponse) // these are set while a request is parked
	syncing  func(kmsg.SyncGroupResponse)
}

func (m *member) heard(now time.Time) {
	if !m.isNew {
		m.expires = now.Add(m.session)
	}
}

// deadline is zero while a parked request stands in for heartbeats.
func (m *member) deadline() time.Time {
	if !m.isNew && (m.joining != nil || m.syncing != nil) {
		return time.Time{}
	}
	return m.expires
}

func (m *member) metadata(protocol string) (_ []byte, offered bool) {
	for _, p := range m.protocols {
		if p.Name == protocol {
			return p.Metadata, true
		}
	}
	return nil, false
}

func (m *member) size() int {
	size := memberCost + len(m.id) + len(m.client.ID) + len(m.assignment)
	if m.instanceID != nil {
		size += len(*m.instanceID)
	}
	return size + protocolBytes(m.protocols)
}

func protocolBytes(protocols []kmsg.JoinGroupRequestProtocol) (size int) {
	const protocolCost = 64
	for _, p := range protocols {
		size += protocolCost + len(p.Name) + len(p.Metadata)
	}
	return size
}

func (m *member) answerJoin(resp kmsg.JoinGroupResponse) {
	if answer := m.joining; answer != nil {
		m.joining = nil
		answer(resp)
	}
}

func (m *member) answerSync(resp kmsg.SyncGroupResponse) {
	if answer := m.syncing; answer != nil {
		m.syncing = nil
		answer(resp)
	}
}

func (m *member) refuseParked(err *kerr.Error) {
	m.answerJoin(JoinRefusal(m.id, err))
	m.answerSync(SyncRefusal(err))
}

// find works on a group that does not exist, too.
func (g *group) find(id string, instanceID *string) (*member, *kerr.Error) {
	if g == nil {
		return nil, kerr.UnknownMemberID
	}
	m := g.byID[id]
	if instanceID != nil && (m == nil || !m.isInstance(*instanceID)) {
		m = g.instance(instanceID)
		if m != nil {
			return nil, kerr.FencedInstanceID
		}
	}
	if m == nil {
		return nil, kerr.UnknownMemberID
	}
	return m, nil
}

// findCurrent is find for a request that names a generation.
func (g *group) findCurrent(id string, instanceID *string, generation int32) (*member, *kerr.Error) {
	m, err := g.find(id, instanceID)
	if err == nil && generation != g.generation {
		return nil, kerr.IllegalGeneration
	}
	return m, err
}

func (m *member) isInstance(id string) bool { return m.instanceID != nil && *m.instanceID == id }

func (g *group) instance(id *string) *member {
	if id == nil {
		return nil
	}
	return g.static[*id]
}

func (g *group) add(m *member) {
	if g.byID == nil {
		g.byID, g.static = map[string]*member{}, map[string]*member{}
	}
	if m.instanceID != nil {
		g.static[*m.instanceID] = m
	}
	g.members, g.byID[m.id] = append(g.members, m), m
}

// evict removes the members that match, and has the rest rebalance.
func (g *group) evict(now time.Time, matches func(*member) bool) {
	before := len(g.members)
	g.members = slices.DeleteFunc(g.members, func(m *member) bool {
		if !matches(m) {
			return false
		}
		m.refuseParked(kerr.UnknownMemberID)
		if m.instanceID != nil {
			delete(g.static, *m.instanceID)
		}
		delete(g.byID, m.id)
		if g.leader == m {
			g.leader = nil
		}
		return true
	})
	if len(g.members) < before {
		g.rebalance(now)
	}
}

func (g *group) expire(now time.Time) {
	if g.consumer != nil {
		g.consumer.Expire(now)
		return
	}
	passed := func(deadline time.Time) bool { return !deadline.IsZero() && !deadline.After(now) }
	maps.DeleteFunc(g.invited, func(_ string, lapses time.Time) bool { return passed(lapses) })
	syncsAreOver := g.state != preparing && passed(g.phaseEnds)
	if syncsAreOver {
		g.phaseEnds = time.Time{}
	}
	g.evict(now, func(m *member) bool { return passed(m.deadline()) || syncsAreOver && m.owesSync })
}

func (g *group) nextDeadline(now time.Time) time.Time {
	if g.consumer != nil {
		return g.consumer.Due()
	}
	next := g.phaseEnds
	if g.gatherUntil.After(now) {
		next = earlier(next, g.gatherUntil)
	}
	for _, m := range g.members {
		next = earlier(next, m.deadline())
	}
	for _, lapses := range g.invited {
		next = earlier(next, lapses)
	}
	return next
}

func (g *group) measureMembers() int {
	if g.consumer != nil {
		return g.consumer.Bytes()
	}
	bytes := len(g.protocolType) + len(g.protocol)
	for _, m := range g.members {
		bytes += m.size()
	}
	for id := range g.invited {
		bytes += memberCost + len(id)
	}
	return bytes
}
