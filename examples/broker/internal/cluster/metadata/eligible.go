package metadata

import "slices"

// A standing is what the controller knows of a replica's log.
type standing int

const (
	// An unproven log may be behind, or hold records that the partition has since abandoned.
	unproven standing = iota
	// A doubtful log was whole, and may have lost its end.
	doubtful
	// A whole log has every committed record.
	whole
)

func (p Partition) standing(id int32) standing {
	switch {
	case p.inSync(id) || slices.Contains(p.Eligible, id):
		return whole
	case slices.Contains(p.Doubtful, id):
		return doubtful
	}
	return unproven
}

func (p Partition) bestStanding() (best standing) {
	for _, id := range p.Replicas {
		best = max(best, p.standing(id))
	}
	return best
}

// withISR keeps those who leave eligible, if too few remain for anything to be committed without them (KIP-966).
func (p Partition) withISR(isr []int32) Partition {
	if len(isr) >= p.MinISR {
		p.ISR, p.Eligible, p.Doubtful, p.Unheard = isr, nil, nil, nil
		return p
	}
	p.Eligible = without(slices.Concat(p.Eligible, p.ISR), isr)
	p.Doubtful = without(p.Doubtful, isr)
	p.Unheard = without(p.Unheard, isr)
	p.ISR = isr
	return p
}

// withMinISR stops trusting the eligible replicas if the minimum falls, as Kafka does.
func (p Partition) withMinISR(wanted int) Partition {
	minISR := min(wanted, len(p.Replicas)-len(p.Adding))
	if minISR < p.MinISR {
		p.Eligible, p.Doubtful = nil, slices.Concat(p.Doubtful, p.Eligible)
	}
	p.MinISR = minISR
	return p
}

// demoted takes a replica out of the ISR, with at most the given standing. The caller settles the leader.
func (p Partition) demoted(id int32, most standing) Partition {
	to, gone := min(p.standing(id), most), []int32{id}
	p.ISR, p.Eligible, p.Doubtful = without(p.ISR, gone), without(p.Eligible, gone), without(p.Doubtful, gone)
	switch to {
	case whole:
		p.Eligible = slices.Concat(p.Eligible, gone)
	case doubtful:
		p.Doubtful = slices.Concat(p.Doubtful, gone)
	case unproven:
		p.Unheard = without(p.Unheard, gone)
	}
	return p
}
