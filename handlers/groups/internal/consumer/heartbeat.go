package consumer

import (
	"cmp"
	"maps"
	"math"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers/groups/internal/assign"
	"github.com/sluice/sluice/handlers/journal"
)

// A heartbeat's epoch is the member's, or one of these.
const (
	Joining = 0
	leaving = -1
	away    = -2 // a static member stops, and its partitions are kept for its next process
)

const (
	maxNameBytes       = math.MaxInt16 // what a record's key can hold
	firstWithOwnID     = 1             // KIP-1082
	unchangedRebalance = -1
)

// A Heartbeat is a request that is well formed. A field that is null has not changed since the member's last.
type Heartbeat struct {
	*kmsg.ConsumerGroupHeartbeatRequest
	Client Client
	Match  *Match // for the pattern that [Group.PatternDue] returned

	topics []string
	owned  owned
}

// NewHeartbeat checks a request, and does the work on it that needs no group.
func NewHeartbeat(config *Config, client Client, req *kmsg.ConsumerGroupHeartbeatRequest) (*Heartbeat, *Refusal) {
	if fault := faultOf(req); fault != "" {
		return nil, &Refusal{kerr.InvalidRequest, fault}
	}
	if req.ServerAssignor != nil && !slices.Contains(config.Assignors, *req.ServerAssignor) {
		return nil, Refuse(kerr.UnsupportedAssignor, "there is no assignor %.64q; there are: %s",
			*req.ServerAssignor, strings.Join(config.Assignors, ", "))
	}
	hb := &Heartbeat{ConsumerGroupHeartbeatRequest: req, Client: client, topics: sortedSet(req.SubscribedTopicNames)}
	if req.Topics != nil {
		hb.owned = owned{}
	}
	for _, t := range req.Topics {
		for _, index := range t.Partitions {
			hb.owned[assign.Partition{Topic: t.TopicID, Index: index}] = true
		}
	}
	return hb, nil
}

func faultOf(req *kmsg.ConsumerGroupHeartbeatRequest) string {
	blank := func(s *string) bool { return s != nil && strings.TrimSpace(*s) == "" }
	joins := req.MemberEpoch == Joining
	switch {
	case blank(&req.Group):
		return "the group id is empty"
	case blank(&req.MemberID) && (!joins || req.Version >= firstWithOwnID):
		return "the member id is empty"
	case blank(req.InstanceID) || blank(req.RackID):
		return "the instance id or the rack is empty, and not null"
	case max(len(req.Group), len(req.MemberID), len(text(req.InstanceID)), len(text(req.RackID))) > maxNameBytes:
		return "an id or the rack is over 32,767 bytes"
	case req.MemberEpoch < away:
		return "the member epoch is below -2"
	case req.MemberEpoch == away && req.InstanceID == nil:
		return "only a static member can leave with epoch -2"
	case joins && req.RebalanceTimeoutMillis == unchangedRebalance:
		return "a member that joins must give its rebalance timeout"
	case joins && (req.Topics == nil || len(req.Topics) > 0):
		return "a member that joins must give an empty list of partitions"
	case joins && req.SubscribedTopicNames == nil && req.SubscribedTopicRegex == nil:
		return "a member that joins must give topics or a pattern"
	}
	return ""
}

// isFull tells a member's first heartbeat, or its first after an error, from the rest.
func (hb *Heartbeat) isFull() bool {
	return hb.RebalanceTimeoutMillis != unchangedRebalance && hb.Topics != nil &&
		(hb.SubscribedTopicNames != nil || hb.SubscribedTopicRegex != nil)
}

func (hb *Heartbeat) appliedTo(p profile) profile {
	p.client, p.classic = hb.Client, nil
	p.instanceID = cmp.Or(text(hb.InstanceID), p.instanceID)
	p.rack = cmp.Or(text(hb.RackID), p.rack)
	p.assignor = cmp.Or(text(hb.ServerAssignor), p.assignor)
	if hb.RebalanceTimeoutMillis != unchangedRebalance {
		p.rebalanceTimeout = millis(hb.RebalanceTimeoutMillis)
	}
	if hb.SubscribedTopicNames != nil || hb.MemberEpoch == Joining {
		p.topics = hb.topics
	}
	if hb.SubscribedTopicRegex != nil || hb.MemberEpoch == Joining {
		p.pattern = text(hb.SubscribedTopicRegex)
	}
	return p
}

// Heartbeat lets a member join, leave, or take its next step. The request must have a member id.
func (g *Group) Heartbeat(now time.Time, hb *Heartbeat, resp *kmsg.ConsumerGroupHeartbeatResponse) *Refusal {
	old, refusal := g.sender(hb)
	if refusal != nil {
		return refusal
	}
	if hb.MemberEpoch < 0 {
		resp.MemberID, resp.MemberEpoch = new(old.id), hb.MemberEpoch
		return g.leave(now, old, hb.MemberEpoch)
	}
	m, refusal := g.enrol(now, old, hb.MemberID, hb.appliedTo(cmp.Or(old, &member{}).profile), hb.Match)
	if refusal != nil {
		return refusal
	}
	timing, before := g.host.Timing(g.id), m.assigned
	g.heard(now, m, timing)
	if refusal := g.step(now, m, hb.owned, timing); refusal != nil {
		return refusal
	}
	resp.MemberID, resp.MemberEpoch = new(m.id), m.epoch
	resp.HeartbeatIntervalMillis = int32(timing.Heartbeat.Milliseconds())
	if hb.isFull() || hb.MemberEpoch != m.epoch && hb.owned != nil || !maps.Equal(before, m.assigned) {
		resp.Assignment = &kmsg.ConsumerGroupHeartbeatResponseAssignment{}
		for topic, indexes := range byTopic(m.assigned.sorted()) {
			resp.Assignment.Topics = append(resp.Assignment.Topics,
				kmsg.ConsumerGroupHeartbeatResponseAssignmentTopic{TopicID: topic, Partitions: indexes})
		}
	}
	return nil
}

// sender returns the member that a heartbeat is from or replaces, or nil for a newcomer.
func (g *Group) sender(hb *Heartbeat) (*member, *Refusal) {
	if hb.MemberEpoch == Joining {
		m, holder := g.members[hb.MemberID], g.static[text(hb.InstanceID)]
		switch {
		case holder == nil || holder == m:
			return m, nil
		case m != nil || holder.epoch != away && holder.classic == nil:
			return nil, Refuse(kerr.UnreleasedInstanceID, "instance %.64q is still member %.64q",
				holder.instanceID, holder.id)
		}
		return holder, nil
	}
	m, refusal := g.find(hb.MemberID, text(hb.InstanceID))
	if refusal != nil || hb.MemberEpoch < 0 || hb.MemberEpoch == m.epoch {
		return m, refusal
	}
	// The answer that raised its epoch may have been lost.
	if hb.MemberEpoch == m.previousEpoch && hb.owned.isWithin(m.progress) {
		return m, nil
	}
	return nil, Refuse(kerr.FencedMemberEpoch,
		"the member's epoch is %d, not %d; it must give up its partitions and join again", m.epoch, hb.MemberEpoch)
}

func (g *Group) leave(now time.Time, m *member, epoch int32) *Refusal {
	if epoch == leaving {
		return g.remove(now, []*member{m})
	}
	next := m.inherited()
	next.epoch = away
	return g.setProgress(now, m, next)
}

// enrol gives a member a profile, and returns the member. Old is nil for a newcomer. If it has another
// id, it is a static member whose place is being taken.
func (g *Group) enrol(now time.Time, old *member, id string, p profile, match *Match) (*member, *Refusal) {
	matched, matchIsNew, refusal := g.patternFor(now, p.pattern, match)
	if refusal != nil {
		return nil, refusal
	}
	if old != nil && old.id == id && !matchIsNew && reflect.DeepEqual(old.profile, p) {
		return old, nil
	}
	m := new(*cmp.Or(old, &member{}))
	m.id, m.profile = id, p
	if refusal := g.checkRoom(old, m, matched); refusal != nil {
		return nil, refusal
	}

	records := []journal.Record{g.profileRecord(m)}
	if old != nil && old.id != id {
		m.progress, m.owesBy = old.inherited(), time.Time{}
		records = append(g.memberTombstones(old.id), g.memberRecords(m)...)
	}
	if matchIsNew {
		records = append(records, g.patternRecord(p.pattern, matched))
	}
	needsTarget := old == nil || matchIsNew ||
		!slices.Equal(old.topics, p.topics) || old.pattern != p.pattern || old.assignor != p.assignor
	if needsTarget {
		records = append(records, g.epochRecord(g.epoch+1, g.topicsHash, now))
	}
	if refusal := g.save(records...); refusal != nil {
		return nil, refusal
	}

	if old != nil {
		g.drop(old)
	}
	g.add(m)
	if matchIsNew {
		g.patterns[p.pattern] = matched
	}
	if needsTarget {
		g.epoch, g.changed = g.epoch+1, now
	}
	return m, nil
}
