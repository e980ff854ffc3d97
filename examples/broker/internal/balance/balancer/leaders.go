package balancer

import (
	"cmp"
	"slices"
)

// leaderCount is the skew of preferred leaders over brokers.
type leaderCount struct {
	skew
	swapper

	// The search for a chain: the brokers in order, those reached, and the replica that reached each.
	order, queue, via []int
	reached           []bool
	spared            int // a partition that the chain must not use, or none
}

func newLeaderCount(l *Layout) Cost {
	n, total := len(l.Brokers), int64(0)
	for _, b := range l.open {
		total += l.leaders[b]
	}
	open := int64(max(len(l.open), 1))
	return &leaderCount{
		skew: skewOf(l.leaders, l.open),
		swapper: swapper{
			l: l, weights: slices.Repeat([]int64{1}, len(l.Partitions)), leaderOnly: true, tradesRoles: true,
			sums: l.leaders, low: total / open, high: (total + open - 1) / open,
		},
		order: slices.Clone(l.open), queue: make([]int, 0, n), via: make([]int, n), reached: make([]bool, n),
	}
}

func (c *leaderCount) Update(s Shift) {
	if s.Leader {
		c.moved(c.l.leaders[s.From], c.l.leaders[s.To])
	}
}

// Propose changes leaders, which copies nothing, and swaps replicas only when that cannot help.
func (c *leaderCount) Propose(s *Step) bool {
	return c.NeedsBalance() && (s.Misses == 0 && c.chain(s, none) || c.swapper.Propose(s))
}

// chain passes a leadership from a broker to one that has at least two fewer. Where the two share
// no partition, each broker on the shortest path between them takes one and gives one: no single
// link of that lowers the cost. It returns false if there is no such path anywhere.
func (c *leaderCount) chain(s *Step, spared int) bool {
	l := c.l
	c.spared = spared
	clear(c.reached)
	if c.spreadFrom(l.open, l.leaders[l.extreme(l.leaders, 1, none, s.Rand)], s) {
		return true
	}
	slices.SortFunc(c.order, func(a, b int) int { return cmp.Compare(l.leaders[b], l.leaders[a]) })
	for i, b := range c.order {
		if !c.reached[b] && c.spreadFrom(c.order[i:], l.leaders[b], s) {
			return true
		}
	}
	return false
}

// spreadFrom searches breadth first from those of the brokers that lead so many partitions.
func (c *leaderCount) spreadFrom(brokers []int, count int64, s *Step) bool {
	l, queue, best := c.l, c.queue[:0], none
	for _, b := range brokers {
		if !c.reached[b] && l.leaders[b] == count {
			c.reached[b], c.via[b], queue = true, none, append(queue, b)
		}
	}
	// A broker that is short of leaders is worth a longer look, as it need not pass this one on.
	settled := func() bool { return best != none && l.leaders[best] < c.high }
	for i := 0; i < len(queue) && best == none; i++ {
		for left := l.held.size[queue[i]]; left > 0 && !settled(); left-- {
			led := l.held.visit(queue[i])
			p := l.partition[led]
			if !l.leads(led) || p == c.spared {
				continue
			}
			for r := l.first[p]; r < l.first[p+1]; r++ {
				if b := l.broker[r]; !c.reached[b] {
					c.reached[b], c.via[b], queue = true, r, append(queue, b)
					if l.leaders[b] <= count-2 && (best == none || l.leaders[b] < l.leaders[best]) {
						best = b
					}
				}
			}
		}
	}
	for b := best; b != none && c.via[b] != none; b = l.Leader(l.partition[c.via[b]]) {
		s.Lead(c.via[b])
	}
	return best != none
}
