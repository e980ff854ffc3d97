package balancer

// randomChanges proposes any move, swap or change of leader. It serves the costs that have no
// generator of their own.
type randomChanges struct{ l *Layout }

func newRandomChanges(l *Layout) Generator { return randomChanges{l} }

func (g randomChanges) Propose(s *Step) bool {
	l := g.l
	r, to := s.Rand.IntN(len(l.broker)), l.anyOpen(s.Rand)
	switch s.Rand.IntN(6) {
	case 0:
		s.Move(r, to)
	case 1:
		s.Lead(r)
	case 2:
		l.tradeLeaders(s, to)
	default:
		s.Move(r, to)
		s.Move(l.partner(&l.held, r, to), l.broker[r])
	}
	return true
}

// repicker looks for a better choice of what to copy, and where to, without copying more.
type repicker struct{ l *Layout }

func newRepicker(l *Layout) Generator { return repicker{l} }

func (g repicker) Propose(s *Step) bool {
	l := g.l
	if l.copies == 0 {
		return false
	}
	r := none
	for r == none {
		r = l.guests.pick(s.Rand.IntN(len(l.Brokers)), s.Rand)
	}
	at, home, other := l.broker[r], l.home[r], l.anyOpen(s.Rand)
	switch s.Rand.IntN(6) {
	case 0:
		s.Move(r, other)
	case 1:
		s.Move(r, other)
		s.Move(l.partner(&l.guests, r, other), at)
	case 2: // its home passes a guest on, perhaps through a third broker
		s.Move(r, home)
		s.Move(l.guests.pick(home, s.Rand), other)
		if s.Rand.IntN(2) == 0 {
			s.Move(l.guests.pick(other, s.Rand), at)
		}
	case 3: // another broker sends one in its place
		s.Move(r, home)
		s.Move(l.partner(&l.held, r, other), at)
	default:
		s.Move(r, home)
		if s.Misses < patience/2 {
			s.Move(l.partner(&l.held, r, home), at)
		} else {
			s.Move(l.held.pick(home, s.Rand), at)
		}
	}
	return true
}

// partner looks on a broker for a replica that could take another's place and role, or returns none.
func (l *Layout) partner(among *rings, replica, broker int) int {
	for range min(among.size[broker], sample) {
		if r := among.visit(broker); l.leads(r) == l.leads(replica) && l.canMove(r, l.broker[replica]) {
			return r
		}
	}
	return none
}

// tradeLeaders has a broker take over one partition, and give its leader another if it can.
func (l *Layout) tradeLeaders(s *Step, broker int) {
	taken := l.held.pick(broker, s.Rand)
	if taken == none || l.leads(taken) {
		return
	}
	s.Lead(taken)
	other := l.Leader(l.partition[taken])
	for range min(l.held.size[other], 4*sample) {
		if r := l.held.visit(other); l.Leader(l.partition[r]) == broker {
			s.Lead(r)
			return
		}
	}
}
