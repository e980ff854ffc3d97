package consumer

import "github.com/twmb/franz-go/pkg/kerr"

const (
	// maxMemberBytes caps a group's members together, so that any change to them fits in one append.
	maxMemberBytes = 16 << 20

	// maxSubscriptions caps the pairs of a member and a topic, by name or by pattern, and so an assignor's work.
	maxSubscriptions = 500_000

	maxPatterns = 100

	// These estimate the memory behind each thing held, beyond its strings and bytes.
	groupCost, memberCost, nameCost, partitionCost = 1024, 768, 32, 160
)

// Bytes estimates the group's memory.
func (g *Group) Bytes() int {
	bytes := groupCost + g.memberBytes + partitionCost*max(g.targetPartitions, len(g.owners))
	for _, p := range g.patterns {
		bytes += p.bytes
	}
	return bytes
}

// sizeOf covers a member's records as well as its memory.
func (g *Group) sizeOf(m *member) int {
	const keys = 3
	size := memberCost + keys*(len(g.id)+len(m.id)) + namesBytes(m.topics) +
		len(m.instanceID) + len(m.rack) + len(m.client.ID) + len(m.pattern)
	if m.classic != nil {
		for _, p := range m.classic.protocols {
			size += 2*nameCost + len(p.Name) + len(p.Metadata)
		}
	}
	return size
}

func namesBytes(names []string) (bytes int) {
	for _, name := range names {
		bytes += nameCost + len(name)
	}
	return bytes
}

// checkRoom says why m cannot take the place of old, which is nil for a newcomer. Matched is what
// m's pattern will stand for. A group that is over a limit may still shrink.
func (g *Group) checkRoom(old, m *member, matched *pattern) *Refusal {
	if old == nil && len(g.members) >= g.host.MaxMembers {
		return Refuse(kerr.GroupMaxSizeReached, "the group has its limit of %d members", g.host.MaxMembers)
	}
	if m.pattern != "" && g.followers[m.pattern] == 0 && len(g.followers) >= maxPatterns {
		return Refuse(kerr.GroupMaxSizeReached, "the group has its limit of %d patterns", maxPatterns)
	}
	bytes, subscriptions := g.sizeOf(m), len(m.topics)+len(matched.topics)
	if old != nil {
		bytes -= g.sizeOf(old)
		subscriptions -= len(old.topics) + len(g.matches(old.pattern).topics)
	}
	if bytes > 0 && g.memberBytes+bytes > maxMemberBytes {
		return Refuse(kerr.GroupMaxSizeReached, "the group's members would take over %d bytes", maxMemberBytes)
	}
	before, others := g.matches(m.pattern), g.followers[m.pattern]
	if old != nil && old.pattern == m.pattern {
		others--
	}
	subscriptions += others * (len(matched.topics) - len(before.topics))
	if subscriptions > 0 && g.subscriptions()+subscriptions > maxSubscriptions {
		return Refuse(kerr.GroupMaxSizeReached, "the group would have over %d subscriptions", maxSubscriptions)
	}
	return g.checkBudget(bytes + matched.bytes - before.bytes + partitionCost*g.newPartitions(m, matched))
}

func (g *Group) checkBudget(growth int) *Refusal {
	if growth > 0 && !g.host.Allows(g.Bytes()+growth) {
		return Refuse(kerr.GroupMaxSizeReached, "the coordinator's memory for groups is full")
	}
	return nil
}

func (g *Group) subscriptions() int {
	count := g.namedTopics
	for pattern, followers := range g.followers {
		count += followers * len(g.matches(pattern).topics)
	}
	return count
}

// newPartitions counts those that m would bring into the group, so that it is refused and not the others.
func (g *Group) newPartitions(m *member, matched *pattern) (count int) {
	for _, name := range union(m.topics, matched.topics) {
		if _, partitions := g.host.Topics.Named(name); partitions > 0 && !g.Subscribes(name) {
			count += partitions
		}
	}
	return count
}
