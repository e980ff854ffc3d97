package assign

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func topicsOf(sizes ...int) (topics []Topic) {
	for t, size := range sizes {
		topics = append(topics, Topic{[16]byte{byte(t >> 8), byte(t)}, size})
	}
	return topics
}

func indexOf(p Partition) int { return int(p.Topic[0])<<8 | int(p.Topic[1]) }

// A scene is a group that keeps changing, with each assignment the next one's starting point.
type scene struct {
	random  *rand.Rand
	equal   bool // all members subscribe to all topics
	topics  []Topic
	members []Member
}

func (s *scene) change() {
	for range 1 + s.random.IntN(3) {
		switch m, roll := s.random.IntN(len(s.members)+1), s.random.IntN(9); {
		case roll < 3:
			s.topics[s.random.IntN(len(s.topics))].Partitions = s.random.IntN(30)
		case m < len(s.members) && roll < 5:
			s.members = slices.Delete(s.members, m, m+1)
		case m < len(s.members) && roll < 6:
			s.members[m].Topics = s.subscription()
		default:
			s.members = slices.Insert(s.members, m, Member{Topics: s.subscription()})
		}
	}
}

func (s *scene) subscription() (topics []int) {
	for t := range s.topics {
		if s.equal || s.random.IntN(2) == 0 {
			topics = append(topics, t)
		}
	}
	return topics
}

func forEachAssignment(t *testing.T, assignor Assignor, equal bool, check func(*scene, [][]Partition)) {
	for seed := range uint64(40) {
		s := &scene{random: rand.New(rand.NewPCG(seed, 1)), equal: equal, topics: topicsOf(7, 12, 12, 1, 25)}
		for range 15 {
			s.change()
			shares := assignor(s.topics, s.members)
			requireComplete(t, s.topics, s.members, shares)
			check(s, shares)
			for m := range s.members {
				s.members[m].Previous = shares[m]
			}
		}
	}
}

func requireComplete(t *testing.T, topics []Topic, members []Member, shares [][]Partition) {
	seen, wanted := map[Partition]bool{}, 0
	for m, share := range shares {
		require.True(t, slices.IsSortedFunc(share, Compare))
		for _, p := range share {
			if seen[p] || !slices.Contains(members[m].Topics, indexOf(p)) ||
				int(p.Index) >= topics[indexOf(p)].Partitions {
				t.Fatalf("member %d should not have %v", m, p)
			}
			seen[p] = true
		}
	}
	for topic, subscribers := range subscribersOf(topics, members) {
		wanted += topics[topic].Partitions * min(len(subscribers), 1)
	}
	require.Len(t, seen, wanted)
}

func TestUniformLeavesNoPartitionThatALighterSubscriberCouldTake(t *testing.T) {
	for _, equal := range []bool{true, false} {
		forEachAssignment(t, Uniform, equal, func(s *scene, shares [][]Partition) {
			subscribers, again := subscribersOf(s.topics, s.members), slices.Clone(s.members)
			for m, share := range shares {
				again[m].Previous = share
				for _, p := range share {
					for _, other := range subscribers[indexOf(p)] {
						if len(shares[other])+2 <= len(share) {
							t.Fatalf("%v is among %d, not among %d", p, len(share), len(shares[other]))
						}
					}
				}
			}
			require.Equal(t, shares, Uniform(s.topics, again), "with no change, nothing moves")
		})
	}
}

func TestUniformMovesTheFewestPartitionsAmongEqualSubscriptions(t *testing.T) {
	forEachAssignment(t, Uniform, true, func(s *scene, shares [][]Partition) {
		var had []int
		kept, total := 0, 0
		for m, member := range s.members {
			valid := slices.DeleteFunc(slices.Clone(member.Previous), func(p Partition) bool {
				return int(p.Index) >= s.topics[indexOf(p)].Partitions
			})
			had, total = append(had, len(valid)), total+len(shares[m])
			kept += len(slices.DeleteFunc(valid, func(p Partition) bool { return !slices.Contains(shares[m], p) }))
		}
		slices.Sort(had)
		most := 0
		for rank, count := range had {
			most += min(count, (total+rank)/len(had)) // the larger shares go to those that had most
		}
		require.Equal(t, most, kept)
	})
}

func TestRangeCutsEachTopicIntoEvenRuns(t *testing.T) {
	forEachAssignment(t, Range, false, func(s *scene, shares [][]Partition) {
		for topic, subscribers := range subscribersOf(s.topics, s.members) {
			var next int32
			for _, m := range subscribers {
				start := next
				for _, p := range shares[m] {
					if indexOf(p) == topic {
						require.Equal(t, next, p.Index)
						next++
					}
				}
				require.InDelta(t, float64(s.topics[topic].Partitions)/float64(len(subscribers)), next-start, 0.999)
			}
		}
	})
}

func TestUniformSettlesAPartitionThatTwoMembersHad(t *testing.T) {
	topics := topicsOf(2)
	both := []Partition{{topics[0].ID, -1}, {topics[0].ID, 0}, {topics[0].ID, 1}}
	members := []Member{{[]int{0}, both}, {[]int{0}, both}}
	requireComplete(t, topics, members, Uniform(topics, members))
}

// largest is a group at the limits, in which one member has had everything.
func largest() ([]Topic, []Member) {
	topics, all := topicsOf(slices.Repeat([]int{1000}, 100)...), make([]int, 100)
	for t := range all {
		all[t] = t
	}
	members := slices.Repeat([]Member{{Topics: all}}, 5000)
	members[0].Previous = Range(topics, members[:1])[0]
	return topics, members
}

func TestUniformBalancesTheLargestGroupWithinItsSteps(t *testing.T) {
	for _, share := range Uniform(largest()) {
		assert.Len(t, share, 20)
	}
}

func BenchmarkUniformOnTheLargestGroup(b *testing.B) {
	topics, members := largest()
	for b.Loop() {
		Uniform(topics, members)
	}
}
