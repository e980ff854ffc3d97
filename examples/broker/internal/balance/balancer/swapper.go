package balancer

import "math/rand/v2"

// freeMisses is how long a swapper keeps to swaps that add no copy.
const freeMisses = 60

// A swapper brings each broker's sum of some weight between low and high, by swaps, which leave the
// replica counts alone.
type swapper struct {
	l          *Layout
	weights    []int64 // by partition
	leaderOnly bool    // whether only the leader bears the weight
	// tradesRoles allows a leader to be swapped for a follower, which changes the leader counts.
	tradesRoles bool

	sums      []int64 // by broker
	low, high int64
}

func (w *swapper) weight(replica int) int64 {
	if w.leaderOnly && !w.l.leads(replica) {
		return 0
	}
	return w.weights[w.l.partition[replica]]
}

// outlier returns a broker that is out of bounds, or none.
func (w *swapper) outlier(random *rand.Rand) int {
	open := w.l.open
	start := random.IntN(len(open))
	for _, part := range [][]int{open[start:], open[:start]} {
		for _, b := range part {
			if w.sums[b] < w.low || w.sums[b] > w.high {
				return b
			}
		}
	}
	return none
}

// opposite returns a broker that is likely to be light if this one is heavy, and the other way round.
func (w *swapper) opposite(broker int, random *rand.Rand) int {
	best, heavy := w.l.anyOpen(random), w.sums[broker] > w.high
	for range random.IntN(sample) {
		if b := w.l.anyOpen(random); (w.sums[b] < w.sums[best]) == heavy {
			best = b
		}
	}
	return best
}

func (w *swapper) Propose(s *Step) bool {
	l, b := w.l, w.outlier(s.Rand)
	if b == none {
		return false
	}
	kinds := 3
	if s.Misses >= freeMisses {
		kinds = 6
	}
	switch s.Rand.IntN(kinds) {
	case 0: // a guest goes home, and another comes from there
		if r := l.guests.pick(b, s.Rand); r != none {
			w.swap(s, r, l.home[r], &l.held)
		}
	case 1: // one that had left comes back, and another leaves
		w.swap(s, l.away.pick(b, s.Rand), b, &l.held)
	case 2:
		w.swap(s, l.guests.pick(b, s.Rand), w.opposite(b, s.Rand), &l.guests)
	case 3:
		w.swap(s, w.handiest(b, s.Rand), w.opposite(b, s.Rand), &l.held)
	case 4:
		w.swap(s, l.held.pick(w.opposite(b, s.Rand), s.Rand), b, &l.held)
	default:
		if s.Misses >= wideMisses && w.sums[b] > w.high { // this upsets the counts, which few costs outweigh
			s.Move(w.handiest(b, s.Rand), w.opposite(b, s.Rand))
		}
	}
	return true
}

// handiest returns the replica, of a few, whose weight is nearest to the broker's surplus.
func (w *swapper) handiest(broker int, random *rand.Rand) int {
	best, surplus := w.l.held.pick(broker, random), w.sums[broker]-(w.low+w.high)/2
	for range min(w.l.held.size[broker], random.IntN(sample)) {
		if r := w.l.held.visit(broker); abs(w.weight(r)-surplus) < abs(w.weight(best)-surplus) {
			best = r
		}
	}
	return best
}

// swap sends a replica to a broker, and brings back whichever of a few there leaves the two most even.
func (w *swapper) swap(s *Step, replica, to int, among *rings) {
	l := w.l
	if replica == none || !l.canMove(replica, to) {
		return
	}
	from, best := l.broker[replica], none
	anyRole := w.tradesRoles || s.Misses >= wideMisses && s.Rand.IntN(2) == 0
	least := abs(w.sums[from] - w.sums[to])
	gap := w.sums[from] - w.sums[to] - 2*w.weight(replica)
	for range min(among.size[to], sample) {
		r := among.visit(to)
		if after := abs(gap + 2*w.weight(r)); after < least && (anyRole || l.leads(r) == l.leads(replica)) && l.canMove(r, from) {
			best, least = r, after
		}
	}
	if best != none {
		s.Move(replica, to)
		s.Move(best, from)
	}
}

func abs(n int64) int64 { return max(n, -n) }
