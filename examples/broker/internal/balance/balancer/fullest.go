package balancer

import (
	"cmp"
	"slices"
)

// newFullest returns the cost of bytes above the slop. It outweighs the counts, so that a broker
// with a huge partition holds fewer others. It is off unless some layout is known to meet the limit,
// since the counts would otherwise be given up for nothing.
func newFullest(l *Layout) Cost {
	c := diskBytes.newLoad(l)
	if c == nil {
		return nil
	}
	c.slack -= c.slack / 256 // room for the rounding of weights
	c.setBand(0, c.mean+c.slack)
	if c.squares > 0 && !fits(l, c.weights, c.high) {
		return nil
	}
	return c
}

// fits deals the partitions out afresh, largest first, each to the lightest brokers that spread it
// over racks. It reports whether every broker stays within the limit.
func fits(l *Layout, weights []int64, limit int64) bool {
	sums, inRack, taken := make([]int64, len(l.Brokers)), make([]int, l.racks), make([]int, len(l.Brokers))
	var order []int
	for p, weight := range weights {
		if l.pinned[p] == "" {
			order = append(order, p)
			continue
		}
		for _, b := range l.Holders(p) {
			sums[b] += weight
		}
	}
	slices.SortFunc(order, func(p, q int) int { return cmp.Compare(weights[q], weights[p]) })
	for _, p := range order {
		clear(inRack)
		for range l.Holders(p) {
			best, least := none, int64(0)
			for _, b := range l.open {
				if rank := int64(inRack[l.rack[b]])*4*units + sums[b]; (best == none || rank < least) && taken[b] != p+1 {
					best, least = b, rank
				}
			}
			if best == none || sums[best]+weights[p] > limit {
				return false
			}
			sums[best] += weights[p]
			inRack[l.rack[best]]++
			taken[best] = p + 1
		}
	}
	return true
}
