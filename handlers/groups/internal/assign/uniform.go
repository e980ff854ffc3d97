package assign

import (
	"cmp"
	"slices"
	"sort"
)

// maxSteps bounds the search for partitions to move, to some tens of milliseconds. Equal subscriptions
// take one step for each move. If unequal ones use them all, the next assignment carries on from this one.
const maxSteps = 2_000_000

// Uniform leaves partitions where they were, but for those that balance needs moved. In the end no
// partition could go to a subscriber that has two fewer than its owner.
func Uniform(topics []Topic, members []Member) [][]Partition {
	seats := make([]*seat, len(members))
	for m, member := range members {
		seats[m] = &seat{topics: member.Topics}
	}
	taken := keepPrevious(topics, members, seats)
	placeTheRest(topics, subscribersOf(topics, members), seats, taken)
	b := balancer{ladder: newLadder(slices.Clone(seats))}
	for moved := true; moved; {
		moved = b.pass()
	}

	shares := make([][]Partition, len(members))
	for m, s := range seats {
		for _, r := range s.runs {
			for _, index := range r.indexes {
				shares[m] = append(shares[m], Partition{topics[r.topic].ID, index})
			}
		}
	}
	return sorted(shares)
}

// A seat is a member's share as it is being worked out.
type seat struct {
	topics []int
	runs   []run // in the order that they were gained, so that the last is the cheapest to give up
	load   int
}

type run struct {
	topic   int
	indexes []int32
}

func (s *seat) subscribes(topic int) bool {
	_, found := slices.BinarySearch(s.topics, topic)
	return found
}

func (s *seat) gain(topic int, index int32) {
	if len(s.runs) == 0 || s.runs[len(s.runs)-1].topic != topic {
		s.runs = append(s.runs, run{topic: topic})
	}
	last := &s.runs[len(s.runs)-1]
	last.indexes = append(last.indexes, index)
	s.load++
}

// give moves a partition of one of the seat's runs to another seat.
func (s *seat) give(runIndex int, to *seat) {
	r := &s.runs[runIndex]
	last := len(r.indexes) - 1
	to.gain(r.topic, r.indexes[last])
	r.indexes = r.indexes[:last]
	if last == 0 {
		s.runs = slices.Delete(s.runs, runIndex, runIndex+1)
	}
	s.load--
}

// keepPrevious returns which partitions of each topic have an owner.
func keepPrevious(topics []Topic, members []Member, seats []*seat) (taken [][]bool) {
	byID := make(map[[16]byte]int, len(topics))
	for t, topic := range topics {
		byID[topic.ID] = t
		taken = append(taken, make([]bool, topic.Partitions))
	}
	for m, member := range members {
		for _, p := range member.Previous {
			t, exists := byID[p.Topic]
			if exists && p.Index >= 0 && int(p.Index) < len(taken[t]) && !taken[t][p.Index] && seats[m].subscribes(t) {
				taken[t][p.Index] = true
				seats[m].gain(t, p.Index)
			}
		}
	}
	return taken
}

// placeTheRest gives each partition that has no owner to its least loaded subscriber. Topics with
// few subscribers go first, as they leave the least choice.
func placeTheRest(topics []Topic, subscribers [][]int, seats []*seat, taken [][]bool) {
	var order []int
	for t := range topics {
		if len(subscribers[t]) > 0 && slices.Contains(taken[t], false) {
			order = append(order, t)
		}
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(len(subscribers[a]), len(subscribers[b])) })
	for _, t := range order {
		candidates := make([]*seat, len(subscribers[t]))
		for i, m := range subscribers[t] {
			candidates[i] = seats[m]
		}
		l := newLadder(candidates)
		for index, hasOwner := range taken[t] {
			if !hasOwner {
				l[l.lastLike(0)].gain(t, int32(index))
			}
		}
	}
}

// A ladder is seats in order of load. It stays so if only the last of equals gains a partition,
// and only the first loses one.
type ladder []*seat

func newLadder(seats []*seat) ladder {
	slices.SortFunc(seats, func(a, b *seat) int { return cmp.Compare(a.load, b.load) })
	return seats
}

func (l ladder) firstLike(i int) int {
	return sort.Search(i, func(j int) bool { return l[j].load >= l[i].load })
}

func (l ladder) lastLike(i int) int {
	return sort.Search(len(l), func(j int) bool { return l[j].load > l[i].load }) - 1
}

type balancer struct {
	ladder
	steps int
}

// pass has each seat, from the most loaded down, give away all that it should.
func (b *balancer) pass() (moved bool) {
	for donor := len(b.ladder) - 1; donor > 0 && b.steps < maxSteps; {
		if b.relieve(donor) {
			moved = true
		} else {
			donor--
		}
	}
	return moved
}

// relieve moves one partition from a seat to the least loaded that can take it and has two fewer.
func (b *balancer) relieve(donor int) (moved bool) {
	l, from := b.ladder, b.ladder[donor]
	for taker := 0; l[taker].load+2 <= from.load && b.steps < maxSteps; taker++ {
		to := l[taker]
		for i, r := range slices.Backward(from.runs) {
			b.steps++
			if to.subscribes(r.topic) {
				first, last := l.firstLike(donor), l.lastLike(taker)
				l[donor], l[first] = l[first], l[donor]
				l[taker], l[last] = l[last], l[taker]
				from.give(i, to)
				return true
			}
		}
	}
	return false
}
