package consumer

import "time"

// retryAfter is the pause before another try at removing members, when the journal has refused.
const retryAfter = time.Second

// Due is when Expire should next be called, or zero. A heartbeat never postpones it, so there may
// then be nothing to do.
func (g *Group) Due() time.Time { return g.due }

func (g *Group) wakeBy(deadline time.Time) {
	if !deadline.IsZero() && (g.due.IsZero() || deadline.Before(g.due)) {
		g.due = deadline
	}
}

func (g *Group) heard(now time.Time, m *member, timing Timing) {
	m.expires = now.Add(timing.Session)
	if m.classic != nil {
		m.expires = now.Add(m.classic.session)
	}
	g.wakeBy(m.expires)
}

// await starts a member's rebalance timeout.
func (g *Group) await(now time.Time, m *member) {
	m.owesBy = now.Add(m.rebalanceTimeout)
	g.wakeBy(m.owesBy)
}

// resume gives every member a whole session in which to find this coordinator.
func (g *Group) resume(now time.Time) {
	timing := g.host.Timing(g.id)
	for _, m := range g.members {
		g.heard(now, m, timing)
		if m.state == unrevoked {
			g.await(now, m)
		}
	}
}

// Expire removes the members that have fallen silent, or have kept the group waiting for too long.
func (g *Group) Expire(now time.Time) {
	var overdue []*member
	g.due = time.Time{}
	for _, m := range g.members {
		if !m.expires.After(now) || !m.owesBy.IsZero() && !m.owesBy.After(now) {
			overdue = append(overdue, m)
			continue
		}
		g.wakeBy(m.expires)
		g.wakeBy(m.owesBy)
	}
	if g.remove(now, overdue) != nil {
		g.wakeBy(now.Add(retryAfter))
	}
}
