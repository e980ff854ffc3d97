package balancer

const (
	// minTopicSkew is HBase's minCostNeedBalance.
	minTopicSkew = 0.025

	// A topic with under a replica for this many brokers is counted afresh and has no row of counts,
	// which bounds the memory for each replica.
	sparseBrokers = 32
)

// topicSkew is the mean of each topic's skew over brokers, weighted by its replicas.
type topicSkew struct {
	l       *Layout
	topics  []topic
	topicOf []int // by partition
	// The weighted sum is an integer, so that undoing a step restores it exactly.
	sum, total int64
}

type topic struct {
	skew
	partitions     []int
	counts         []int32 // by broker, or nil
	replicas, term int64
}

func newTopicSkew(l *Layout) Cost {
	c, indexes := &topicSkew{l: l, topicOf: make([]int, len(l.Partitions))}, map[string]int{}
	for p := range l.Partitions {
		name := l.Partitions[p].Topic
		if _, seen := indexes[name]; !seen {
			indexes[name], c.topics = len(c.topics), append(c.topics, topic{})
		}
		c.topicOf[p] = indexes[name]
		t := &c.topics[c.topicOf[p]]
		t.partitions = append(t.partitions, p)
	}
	counts := make([]int32, len(l.Brokers))
	for i := range c.topics {
		t, squares := &c.topics[i], int64(0)
		for _, p := range t.partitions {
			for _, b := range l.Holders(p) {
				if l.isOpen[b] {
					squares += 2*int64(counts[b]) + 1
					counts[b]++
					t.replicas++
				}
			}
		}
		if t.replicas*sparseBrokers >= int64(len(counts)) {
			t.counts = append(t.counts, counts...)
		}
		clear(counts)
		t.skew = newSkew(len(l.open), t.replicas, squares)
		c.total += t.replicas * units
		c.rescore(t)
	}
	return c
}

func (c *topicSkew) rescore(t *topic) {
	c.sum -= t.term
	t.term = int64(t.Value() * float64(t.replicas*units))
	c.sum += t.term
}

func (c *topicSkew) Update(s Shift) {
	if !s.Replica {
		return
	}
	t := &c.topics[c.topicOf[s.Partition]]
	var from, to int64
	if t.counts != nil {
		t.counts[s.From]--
		t.counts[s.To]++
		from, to = int64(t.counts[s.From]), int64(t.counts[s.To])
	} else {
		for _, p := range t.partitions {
			for _, b := range c.l.Holders(p) {
				switch b {
				case s.From:
					from++
				case s.To:
					to++
				}
			}
		}
	}
	t.moved(from, to)
	c.rescore(t)
}

func (c *topicSkew) Value() float64     { return scale(0, float64(c.total), float64(c.sum)) }
func (c *topicSkew) NeedsBalance() bool { return c.Value() >= minTopicSkew }
