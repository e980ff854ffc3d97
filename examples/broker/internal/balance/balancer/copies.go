package balancer

// moves is the share of replicas that the plan copies.
type moves struct{ l *Layout }

func newMoves(l *Layout) Cost { return moves{l} }

func (moves) Update(Shift)       {}
func (moves) NeedsBalance() bool { return false }
func (c moves) Value() float64   { return scale(0, float64(len(c.l.broker)), float64(c.l.copies)) }

// locality is the share of bytes that do not stay where they are.
type locality struct {
	weights       []int64
	copied, total int64
}

func newLocality(l *Layout) Cost {
	weights, _ := diskBytes.weigh(l)
	if weights == nil {
		return nil
	}
	c := &locality{weights: weights}
	for r, p := range l.partition {
		if c.total += weights[p]; l.isGuest(r) {
			c.copied += weights[p]
		}
	}
	return c
}

func (c *locality) Update(s Shift)   { c.copied += int64(s.Copies) * c.weights[s.Partition] }
func (*locality) NeedsBalance() bool { return false }
func (c *locality) Value() float64   { return scale(0, float64(c.total), float64(c.copied)) }
