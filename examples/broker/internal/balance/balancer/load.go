package balancer

import (
	"math"
	"slices"
)

// A measure is a size or rate that partitions bring to their brokers.
type measure struct {
	of         func(*Partition) int64
	leaderOnly bool
	// noise is a distance from the mean that is never worth a copy, however small the mean.
	noise float64
}

var (
	diskBytes   = measure{of: func(p *Partition) int64 { return p.Bytes }, noise: 16 << 10}
	recentBytes = measure{of: func(p *Partition) int64 { return p.RecentBytes }, noise: 64 << 20}
	writeRate   = measure{of: func(p *Partition) int64 { return p.WriteRate }, noise: 1 << 20}
	readRate    = measure{of: func(p *Partition) int64 { return p.ReadRate }, noise: 1 << 20, leaderOnly: true}
)

const (
	// units is what a measure's total is scaled to, so that sums of squares are exact in 64 bits.
	units = 1 << 30

	// aim is the part of the slop that a plan may use, so that a little drift does not call for another.
	aim = 0.8
)

// weigh returns each partition's weight and the weight of one byte, which is 0 if there are none.
func (m measure) weigh(l *Layout) (weights []int64, unit float64) {
	total := 0.0
	for i := range l.Partitions {
		bearers := len(l.Holders(i))
		if m.leaderOnly {
			bearers = 1
		}
		total += float64(m.of(&l.Partitions[i])) * float64(bearers)
	}
	if total == 0 {
		return nil, 0
	}
	weights, unit = make([]int64, len(l.Partitions)), units/total
	for i := range weights {
		weights[i] = int64(math.Round(float64(m.of(&l.Partitions[i])) * unit))
	}
	return weights, unit
}

// load is the skew of a measure over brokers, counting only what lies outside a band around the mean.
// Without the band, every run would find some copy that evens it a little more.
type load struct {
	swapper
	mean, slack int64 // beyond the slack a broker needs balance
	squares     int64
	highest     float64
}

func (m measure) newCost(l *Layout) Cost {
	if c := m.newLoad(l); c != nil {
		band := int64(aim * float64(c.slack))
		c.setBand(c.mean-band, c.mean+band)
		return c
	}
	return nil
}

func (m measure) newLoad(l *Layout) *load {
	weights, unit := m.weigh(l)
	if weights == nil || len(l.open) == 0 {
		return nil
	}
	c := &load{swapper: swapper{l: l, weights: weights, leaderOnly: m.leaderOnly, sums: make([]int64, len(l.Brokers))}}
	total, n := 0.0, float64(len(l.open))
	for r, b := range l.broker {
		if l.isOpen[b] {
			c.sums[b] += c.weight(r)
			total += float64(c.weight(r))
		}
	}
	c.mean, c.slack = int64(total/n), int64(min(max(l.slop*total/n, m.noise*unit), 2*units))
	c.highest = total * math.Sqrt((n-1)/n)
	return c
}

func (c *load) setBand(low, high int64) {
	c.low, c.high = low, high
	for _, b := range c.l.open {
		c.squares += c.square(b)
	}
}

func (c *load) square(broker int) int64 {
	outside := max(c.sums[broker]-c.high, c.low-c.sums[broker], 0)
	return outside * outside
}

func (c *load) Update(s Shift) {
	if c.leaderOnly && s.Leader || !c.leaderOnly && s.Replica {
		c.squares -= c.square(s.From) + c.square(s.To)
		c.sums[s.From] -= c.weights[s.Partition]
		c.sums[s.To] += c.weights[s.Partition]
		c.squares += c.square(s.From) + c.square(s.To)
	}
}

func (c *load) Value() float64 { return scale(0, c.highest, math.Sqrt(float64(c.squares))) }

func (c *load) NeedsBalance() bool {
	return slices.ContainsFunc(c.l.open, func(b int) bool { return c.square(b) > 0 && abs(c.sums[b]-c.mean) > c.slack })
}

// Propose first tries to shift a leader's load by trading leaderships, which copies nothing.
func (c *load) Propose(s *Step) bool {
	if c.squares == 0 {
		return false
	}
	if c.leaderOnly && s.Misses < wideMisses {
		c.l.tradeLeaders(s, c.outlier(s.Rand))
		return true
	}
	return c.swapper.Propose(s)
}
