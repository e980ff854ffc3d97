package balancer

import (
	"fmt"
	"math/rand/v2"
	"slices"
)

// A Layout is the model that the search changes. Brokers and partitions are positions in the
// Cluster's lists, and replicas are numbered through the partitions in order.
type Layout struct {
	*Cluster
	slop float64

	rack              []int // by broker
	isOpen            []bool
	replicas, leaders []int64
	open              []int // the brokers that may be given replicas
	racks             int

	first           []int // by partition, with one more at the end
	leader          []int // a replica
	pinned          []string
	spread, allowed []spread

	partition, broker []int // by replica
	// A replica away from home is a guest, and must be copied. Homes are traded within a partition,
	// so that a guest's home is always vacant.
	home []int

	// Replicas that may move: all by broker, guests by broker, and guests by home.
	held, guests, away rings
	copies             int
}

// A spread says how a partition lies over racks. For k replicas in one, sharing rises by (k-1)².
type spread struct{ racks, sharing int }

// plus adds a replica to a rack that has some already.
func (s spread) plus(already int) spread {
	if already == 0 {
		return spread{s.racks + 1, s.sharing}
	}
	return spread{s.racks, s.sharing + 2*already - 1}
}

func (s spread) worseThan(t spread) bool { return s.racks < t.racks || s.sharing > t.sharing }

// A Shift is one change to a Layout: a replica has moved, or a leadership, or both together.
type Shift struct {
	Partition, From, To int
	Replica, Leader     bool
	// Copies is 1 if the plan now copies the partition once more, and -1 if once less.
	Copies int
}

func newLayout(c *Cluster, slop float64) (*Layout, error) {
	indexes, err := c.brokerIndexes()
	if err != nil {
		return nil, err
	}
	n := len(c.Brokers)
	l := &Layout{Cluster: c, slop: slop, replicas: make([]int64, n), leaders: make([]int64, n), first: []int{0}}
	racks := map[string]int{}
	for i, b := range c.Brokers {
		if _, seen := racks[b.Rack]; !seen {
			racks[b.Rack] = len(racks)
		}
		l.rack, l.isOpen = append(l.rack, racks[b.Rack]), append(l.isOpen, !b.Fenced && !b.Drain)
		if l.isOpen[i] {
			l.open = append(l.open, i)
		}
	}
	l.racks = len(racks)
	for p := range c.Partitions {
		l.addPartition(p, indexes)
	}
	l.home, l.allowed = slices.Clone(l.broker), slices.Clone(l.spread)
	l.held, l.guests, l.away = newRings(n, len(l.broker)), newRings(n, len(l.broker)), newRings(n, len(l.broker))
	for r, b := range l.broker {
		if l.pinned[l.partition[r]] == "" {
			l.held.add(b, r)
		}
	}
	return l, nil
}

func (l *Layout) addPartition(p int, indexes map[int32]int) {
	first, pinned, s := len(l.broker), l.Partitions[p].Pinned, spread{}
	for _, id := range l.Partitions[p].Replicas {
		b := indexes[id]
		if pinned == "" && l.Brokers[b].Fenced && !l.Brokers[b].Drain {
			pinned = fmt.Sprintf("has a replica on broker %d, which is down", id)
		}
		s = s.plus(l.inRack(l.broker[first:], l.rack[b]))
		l.partition, l.broker = append(l.partition, p), append(l.broker, b)
		l.replicas[b]++
	}
	l.leaders[l.broker[first]]++
	l.first, l.leader = append(l.first, len(l.broker)), append(l.leader, first)
	l.pinned, l.spread = append(l.pinned, pinned), append(l.spread, s)
}

// Open returns the brokers that may be given replicas and leaderships.
func (l *Layout) Open() []int { return l.open }

// Holders returns the brokers of a partition's replicas. The slice changes with the Layout.
func (l *Layout) Holders(partition int) []int {
	return l.broker[l.first[partition]:l.first[partition+1]]
}

// Leader returns the broker that leads a partition.
func (l *Layout) Leader(partition int) int { return l.broker[l.leader[partition]] }

// Pick returns one of a broker's replicas that may move, or -1.
func (l *Layout) Pick(broker int, random *rand.Rand) int { return l.held.pick(broker, random) }

func (l *Layout) anyOpen(random *rand.Rand) int { return l.open[random.IntN(len(l.open))] }
func (l *Layout) leads(replica int) bool        { return l.leader[l.partition[replica]] == replica }
func (l *Layout) isGuest(replica int) bool      { return l.broker[replica] != l.home[replica] }

func (l *Layout) inRack(brokers []int, rack int) (count int) {
	for _, b := range brokers {
		if l.rack[b] == rack {
			count++
		}
	}
	return count
}

func (l *Layout) spreadAfter(replica, to int) spread {
	p, from := l.partition[replica], l.broker[replica]
	s := l.spread[p]
	if l.rack[from] == l.rack[to] {
		return s
	}
	left := spread{}.plus(l.inRack(l.Holders(p), l.rack[from]) - 1)
	return spread{s.racks - left.racks, s.sharing - left.sharing}.plus(l.inRack(l.Holders(p), l.rack[to]))
}

// canHold is the rules that even a drain keeps.
func (l *Layout) canHold(replica, to int) bool {
	p := l.partition[replica]
	return l.isOpen[to] && l.pinned[p] == "" && !slices.Contains(l.Holders(p), to)
}

func (l *Layout) canMove(replica, to int) bool {
	return l.canHold(replica, to) && !l.spreadAfter(replica, to).worseThan(l.allowed[l.partition[replica]])
}

func (l *Layout) canLead(replica int) bool {
	return l.isOpen[l.broker[replica]] && l.pinned[l.partition[replica]] == "" && !l.leads(replica)
}

// move takes the leadership along, if the replica has it.
func (l *Layout) move(replica, to int) Shift {
	p, from, copies := l.partition[replica], l.broker[replica], l.copies
	l.spread[p] = l.spreadAfter(replica, to)
	l.countGuest(replica, false)
	if i := slices.Index(l.home[l.first[p]:l.first[p+1]], to); i >= 0 && l.first[p]+i != replica {
		other := l.first[p] + i
		l.countGuest(other, false)
		l.home[other], l.home[replica] = l.home[replica], to
		l.countGuest(other, true)
	}
	l.held.remove(from, replica)
	l.held.add(to, replica)
	l.broker[replica] = to
	l.countGuest(replica, true)
	l.replicas[from]--
	l.replicas[to]++
	if l.leads(replica) {
		l.leaders[from]--
		l.leaders[to]++
	}
	return Shift{Partition: p, From: from, To: to, Replica: true, Leader: l.leads(replica), Copies: l.copies - copies}
}

func (l *Layout) countGuest(replica int, in bool) {
	switch {
	case !l.isGuest(replica):
	case in:
		l.guests.add(l.broker[replica], replica)
		l.away.add(l.home[replica], replica)
		l.copies++
	default:
		l.guests.remove(l.broker[replica], replica)
		l.away.remove(l.home[replica], replica)
		l.copies--
	}
}

func (l *Layout) lead(replica int) Shift {
	p := l.partition[replica]
	from, to := l.Leader(p), l.broker[replica]
	l.leader[p] = replica
	l.leaders[from]--
	l.leaders[to]++
	return Shift{Partition: p, From: from, To: to, Leader: true}
}

// firstLeader returns the replica on the broker that led the partition at the start, or none.
func (l *Layout) firstLeader(p int) int {
	for r := l.first[p]; r < l.first[p+1]; r++ {
		if l.Brokers[l.broker[r]].ID == l.Partitions[p].Replicas[0] {
			return r
		}
	}
	return none
}

// assignment keeps each replica in the place of the one that it replaces, but for the leader.
func (l *Layout) assignment(p int) []int32 {
	before := l.Partitions[p].Replicas
	ids := make([]int32, len(before))
	for r := l.first[p]; r < l.first[p+1]; r++ {
		ids[slices.Index(before, l.Brokers[l.home[r]].ID)] = l.Brokers[l.broker[r]].ID
	}
	i := slices.Index(ids, l.Brokers[l.Leader(p)].ID)
	ids[0], ids[i] = ids[i], ids[0]
	return ids
}
