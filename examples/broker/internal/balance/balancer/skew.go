package balancer

import "math"

func scale(lowest, highest, value float64) float64 {
	if highest <= lowest {
		return 0
	}
	return min(max((value-lowest)/(highest-lowest), 0), 1)
}

// A skew scores how a whole number of things lies over brokers: 0 if each has the floor or ceiling
// of the mean, and 1 if one has them all. It keeps the sum of the counts' squares, which makes an
// update O(1), and keeps it as an integer, which makes undoing one exact.
type skew struct {
	squares, leastSquares int64
	lowest, highest       float64
}

func newSkew(brokers int, total, squares int64) skew {
	n := int64(max(brokers, 1))
	floor, over := total/n, total%n
	return skew{
		squares: squares, leastSquares: n*floor*floor + over*(2*floor+1),
		lowest:  math.Sqrt(float64(over*(n-over)) / float64(n)),
		highest: float64(total) * math.Sqrt(float64(n-1)/float64(n)),
	}
}

func skewOf(counts []int64, brokers []int) skew {
	var total, squares int64
	for _, b := range brokers {
		total, squares = total+counts[b], squares+counts[b]*counts[b]
	}
	return newSkew(len(brokers), total, squares)
}

// moved takes the two counts as they are after one thing has gone from the first to the second.
func (s *skew) moved(from, to int64) { s.squares += 2 * (to - from - 1) }

func (s *skew) NeedsBalance() bool { return s.squares > s.leastSquares }

func (s *skew) Value() float64 {
	if !s.NeedsBalance() {
		return 0
	}
	return scale(s.lowest, s.highest, math.Sqrt(s.lowest*s.lowest+float64(s.squares-s.leastSquares)))
}
