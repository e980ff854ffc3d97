package balancer

import "slices"

// rackSharing is the sharing of racks that could be avoided, as a share of the most there could be.
type rackSharing struct {
	l *Layout
	// least is the best sharing that the open brokers allow, by replication factor.
	least          [MaxReplicationFactor + 1]int
	excess         []int // by partition
	total, highest int
	cursor         int
}

func newRackSharing(l *Layout) Cost {
	if l.racks < 2 {
		return nil
	}
	c := &rackSharing{l: l, excess: make([]int, len(l.Partitions))}
	// The best spread takes every rack's first broker before any rack's second, and so on.
	inRack, depths := make([]int, l.racks), []int{}
	for _, b := range l.open {
		depths = append(depths, inRack[l.rack[b]])
		inRack[l.rack[b]]++
	}
	slices.Sort(depths)
	var best spread
	for i := range MaxReplicationFactor {
		if i < len(depths) {
			best = best.plus(depths[i])
		}
		c.least[i+1] = best.sharing
	}
	for p := range l.Partitions {
		n := len(l.Holders(p))
		c.highest += (n-1)*(n-1) - c.least[n]
		c.Update(Shift{Partition: p})
	}
	return c
}

func (c *rackSharing) Update(s Shift) {
	p := s.Partition
	c.total -= c.excess[p]
	c.excess[p] = max(c.l.spread[p].sharing-c.least[len(c.l.Holders(p))], 0)
	c.total += c.excess[p]
}

func (c *rackSharing) Value() float64     { return scale(0, float64(c.highest), float64(c.total)) }
func (c *rackSharing) NeedsBalance() bool { return c.total > 0 }

// Propose takes the next partition that shares a rack needlessly, and sends a replica from the
// fullest broker of its most crowded rack to wherever suits it best.
func (c *rackSharing) Propose(s *Step) bool {
	l := c.l
	if c.total == 0 {
		return false
	}
	for range c.excess {
		c.cursor = (c.cursor + 1) % len(c.excess)
		p := c.cursor
		if c.excess[p] == 0 || l.pinned[p] != "" {
			continue
		}
		best, most := none, int64(0)
		for r := l.first[p]; r < l.first[p+1]; r++ {
			b := l.broker[r]
			if rank := int64(l.inRack(l.Holders(p), l.rack[b]))*MaxReplicas + l.replicas[b]; rank > most {
				best, most = r, rank
			}
		}
		s.Move(best, l.bestPlace(best))
		return true
	}
	return false
}

// bestPlace returns the emptiest of the brokers that would spread a replica's partition most, or none.
func (l *Layout) bestPlace(replica int) int {
	best, bestSharing := none, 0
	for _, b := range l.open {
		if best != none && bestSharing == 0 && l.replicas[b] >= l.replicas[best] || !l.canHold(replica, b) {
			continue
		}
		sharing := l.spreadAfter(replica, b).sharing
		if best == none || sharing < bestSharing || sharing == bestSharing && l.replicas[b] < l.replicas[best] {
			best, bestSharing = b, sharing
		}
	}
	return best
}
