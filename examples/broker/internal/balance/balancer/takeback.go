package balancer

// takeBack undoes every move and change of leader whose undoing does not raise the cost. Later steps
// can leave an earlier one with nothing to gain.
func (s *search) takeBack() {
	l := s.l
	for again := true; again; {
		again = false
		for r := range l.broker {
			again = l.isGuest(r) && s.sendHome(r) || again
		}
		for p := range l.Partitions {
			again = s.try(-epsilon, action{replica: l.firstLeader(p), lead: true}) || again
		}
	}
}

// sendHome also tries having a guest at the replica's home take its place, which turns two copies into one.
func (s *search) sendHome(replica int) bool {
	l := s.l
	at, home := l.broker[replica], l.home[replica]
	back := action{replica: replica, to: home}
	if !l.allows(back) {
		return false
	}
	if s.try(-epsilon, back) {
		return true
	}
	for range min(l.guests.size[home], sample) {
		if s.try(-epsilon, back, action{replica: l.guests.visit(home), to: at}) {
			return true
		}
	}
	return false
}
