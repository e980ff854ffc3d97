package balancer

import "math/rand/v2"

// A Step is a list of actions that are kept or undone together. The search drops one that breaks a
// rule or names replica -1, so a Generator need not check.
type Step struct {
	// Rand is the only source of chance that a Generator may use.
	Rand *rand.Rand
	// Misses counts the Generator's proposals since one was kept, or since its turn began.
	Misses int

	actions []action
}

type action struct {
	replica, to int
	lead        bool
}

// Move sends a replica to a broker, with the leadership if it has that.
func (s *Step) Move(replica, to int) { s.actions = append(s.actions, action{replica: replica, to: to}) }

// Lead makes a replica its partition's preferred leader.
func (s *Step) Lead(replica int) { s.actions = append(s.actions, action{replica: replica, lead: true}) }

func (l *Layout) allows(a action) bool {
	switch {
	case a.replica == none || a.to == none:
		return false
	case a.lead:
		return l.canLead(a.replica)
	}
	return l.canMove(a.replica, a.to)
}

// apply returns what an action did, and the action that undoes it.
func (l *Layout) apply(a action) (_ Shift, inverse action) {
	if a.lead {
		inverse = action{replica: l.leader[l.partition[a.replica]], lead: true}
		return l.lead(a.replica), inverse
	}
	inverse = action{replica: a.replica, to: l.broker[a.replica]}
	return l.move(a.replica, a.to), inverse
}
