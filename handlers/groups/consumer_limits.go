package groups

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/sluice/sluice/handlers/groups/internal/assign"
)

// ConsumerLimits are Kafka's group.consumer settings, for groups under the consumer protocol (KIP-848).
// A zero field takes its default.
type ConsumerLimits struct {
	// Session is how long a member may be silent. The default is 45 seconds, within 45 to 60.
	Session Span

	// Heartbeat is how often members are told to send one. The default is 5 seconds, within 5 to 15.
	Heartbeat Span

	// Assignment is the least time between two runs of a group's assignor. The default is 1 second,
	// within 0 to 15. A negative duration stands for none.
	Assignment Span

	// AssignmentNow, if set, returns what takes the place of Assignment.Default, for a server that changes
	// that while it runs. It is called concurrently, and must not block.
	AssignmentNow func() time.Duration

	// MaxMembers is the size of the largest group. The default is 5,000.
	MaxMembers int

	// Assignors are those that members may ask for, of "uniform" and "range". The first is for a group
	// that asks for none. The default is both, in that order.
	Assignors []string

	// NoUpgrade and NoDowngrade stop a group that has members from moving to this protocol, and from it.
	NoUpgrade, NoDowngrade bool

	// PatternRefresh is how often a pattern is matched again though no topic has changed, in case
	// its subscribers' rights have. The default is 10 minutes.
	PatternRefresh time.Duration
}

// A Span is a duration that a group's own settings may change, between Min and Max. A bound that is
// left zero is widened to take in Default.
type Span struct{ Default, Min, Max time.Duration }

func (s Span) or(kafkas Span) Span {
	s.Default = cmp.Or(s.Default, kafkas.Default)
	s.Min = cmp.Or(s.Min, min(kafkas.Min, s.Default))
	s.Max = cmp.Or(s.Max, max(kafkas.Max, s.Default))
	return s
}

func (l ConsumerLimits) assignment() Span {
	span := l.Assignment
	if l.AssignmentNow != nil {
		span.Default = min(max(l.AssignmentNow(), span.Min), span.Max)
	}
	return span
}

func (l ConsumerLimits) withDefaults() ConsumerLimits {
	l.Session = l.Session.or(Span{45 * time.Second, 45 * time.Second, time.Minute})
	l.Heartbeat = l.Heartbeat.or(Span{5 * time.Second, 5 * time.Second, 15 * time.Second})
	l.Assignment = l.Assignment.or(Span{time.Second, 0, 15 * time.Second})
	l.MaxMembers = cmp.Or(l.MaxMembers, 5000)
	l.PatternRefresh = cmp.Or(l.PatternRefresh, 10*time.Minute)
	l.Assignors = slices.Clone(l.Assignors)
	if len(l.Assignors) == 0 {
		l.Assignors = []string{"uniform", "range"}
	}
	return l
}

func (l ConsumerLimits) check() error {
	const longest = math.MaxInt32 * time.Millisecond
	for name, s := range map[string]Span{"Session": l.Session, "Heartbeat": l.Heartbeat, "Assignment": l.Assignment} {
		if s.Default < s.Min || s.Default > s.Max || s.Max > longest {
			return fmt.Errorf("groups: Consumer.%s is %v, which must be within %v to %v, and those within 24 days",
				name, s.Default, s.Min, s.Max)
		}
	}
	for _, name := range l.Assignors {
		if assign.Named(name) == nil {
			return fmt.Errorf("groups: Consumer.Assignors has %q, which is not uniform or range", name)
		}
	}
	switch {
	case l.Heartbeat.Min < time.Millisecond || l.Heartbeat.Default >= l.Session.Default:
		return errors.New("groups: Consumer.Heartbeat must be at least 1 ms, and shorter than Consumer.Session")
	case l.MaxMembers < 0 || l.PatternRefresh < 0:
		return errors.New("groups: Consumer.MaxMembers and Consumer.PatternRefresh may not be negative")
	}
	return nil
}
