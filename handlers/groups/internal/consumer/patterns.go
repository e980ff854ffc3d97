package consumer

import (
	"slices"
	"time"
)

// minMatchGap keeps a cluster whose topics change all the time from having a pattern matched at every heartbeat.
const minMatchGap = time.Second

// A pattern is the topics that a regular expression stood for when it was last matched.
type pattern struct {
	topics   []string // sorted
	revision int64    // of the cluster's topics at that time
	matched  time.Time
	bytes    int
}

// A Match is the outcome of trying a pattern on every topic. That is slow, and depends on the
// subscriber's rights, so it is done outside the shard.
type Match struct {
	Pattern  string
	Topics   []string // sorted
	Revision int64    // read before the topics were
	Refusal  *Refusal
}

func newPattern(m Match, now time.Time) *pattern {
	return &pattern{m.Topics, m.Revision, now, memberCost + len(m.Pattern) + namesBytes(m.Topics)}
}

var noPattern pattern

func (g *Group) matches(expression string) *pattern {
	if p := g.patterns[expression]; p != nil {
		return p
	}
	return &noPattern
}

// PatternDue returns the pattern that must be matched before a heartbeat is handled, if any. One that
// is merely out of date is handed to one of its subscribers. The group may be nil.
func (g *Group) PatternDue(now time.Time, hb *Heartbeat) string {
	expression := text(hb.SubscribedTopicRegex)
	switch {
	case hb.MemberEpoch < 0:
		return ""
	case g == nil:
		return expression
	case hb.SubscribedTopicRegex == nil && g.members[hb.MemberID] != nil:
		expression = g.members[hb.MemberID].pattern
	}
	p := g.patterns[expression]
	if p == nil || g.followers[expression] == 0 {
		return expression
	}
	age := now.Sub(p.matched)
	if age < g.host.PatternRefresh && (age < minMatchGap || p.revision == g.host.Topics.Revision()) {
		return ""
	}
	p.matched = now
	return expression
}

// patternFor returns what a member's pattern stands for from now on, and whether its topics are new.
func (g *Group) patternFor(now time.Time, expression string, match *Match) (_ *pattern, isNew bool, _ *Refusal) {
	known := g.patterns[expression]
	switch {
	case match == nil || match.Pattern != expression:
		return g.matches(expression), false, nil
	case match.Refusal != nil && (known == nil || g.followers[expression] == 0):
		return nil, false, match.Refusal
	case match.Refusal != nil: // the last match will do
		return known, false, nil
	case known != nil && slices.Equal(known.topics, match.Topics):
		known.revision, known.matched = match.Revision, now
		return known, false, nil
	}
	return newPattern(*match, now), true, nil
}

// Subscribes reports whether any member subscribes to a topic.
func (g *Group) Subscribes(topic string) bool {
	if g.subscribers[topic] > 0 {
		return true
	}
	for expression := range g.followers {
		if contains(g.matches(expression).topics, topic) {
			return true
		}
	}
	return false
}

func contains(sorted []string, name string) bool {
	_, found := slices.BinarySearch(sorted, name)
	return found
}

func union(a, b []string) []string {
	switch {
	case len(a) == 0:
		return b
	case len(b) == 0:
		return a
	}
	return sortedSet(slices.Concat(a, b))
}
