package placement

import (
	"maps"
	"math/rand/v2"
	"slices"
)

// Striped spreads each partition over racks first, then spreads partitions over brokers, and takes
// a rack's unfenced brokers before its fenced ones. No leader is fenced. Existing load is ignored.
func Striped(rng *rand.Rand, brokers []Broker, partitions, replicationFactor int) ([][]int32, error) {
	if err := checkRequest(brokers, partitions, replicationFactor); err != nil {
		return nil, err
	}
	s := newStriper(rng, brokers)
	assignment := newAssignment(partitions, replicationFactor)
	for i := range assignment {
		// Every unfenced broker could have led by now. Shuffle, or the same replica sets would repeat.
		if i > 0 && i%s.unfenced == 0 {
			s.shuffle(rng)
		}
		assignment[i] = s.place(i, assignment[i])
	}
	return assignment, nil
}

type striper struct {
	racks     []*rack
	firstRack int
	unfenced  int
}

type rack struct{ unfenced, fenced ring }

// ring hands each of its brokers to a partition at most once, and starts one further on for the
// next partition that uses it.
type ring struct {
	ids       []int32
	start     int
	partition int // the latest to use the ring
	taken     int // by that partition
}

func newStriper(rng *rand.Rand, brokers []Broker) *striper {
	s, byName := &striper{}, map[string]*rack{}
	for _, b := range sortedByID(brokers) {
		r := byName[b.Rack]
		if r == nil {
			r = &rack{}
			byName[b.Rack] = r
		}
		if b.Fenced {
			r.fenced.ids = append(r.fenced.ids, b.ID)
		} else {
			r.unfenced.ids = append(r.unfenced.ids, b.ID)
			s.unfenced++
		}
	}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		r := byName[name]
		r.unfenced.start, r.fenced.start = rng.IntN(max(len(r.unfenced.ids), 1)), rng.IntN(max(len(r.fenced.ids), 1))
		s.racks = append(s.racks, r)
	}
	s.firstRack = rng.IntN(len(s.racks))
	return s
}

// place fills replicas to its capacity.
func (s *striper) place(partition int, replicas []int32) []int32 {
	var leaderRack int
	for visit := 0; len(replicas) == 0; visit++ {
		if id, ok := s.rackAt(visit).unfenced.next(partition); ok {
			replicas, leaderRack = append(replicas, id), visit
		}
	}
	for visit := 0; len(replicas) < cap(replicas); visit++ {
		if visit == leaderRack { // it has given its broker for the first lap
			continue
		}
		r := s.rackAt(visit)
		id, ok := r.unfenced.next(partition)
		if !ok {
			id, ok = r.fenced.next(partition)
		}
		if ok {
			replicas = append(replicas, id)
		}
	}
	s.firstRack++
	return replicas
}

func (s *striper) rackAt(visit int) *rack { return s.racks[(s.firstRack+visit)%len(s.racks)] }

func (s *striper) shuffle(rng *rand.Rand) {
	shuffle(rng, s.racks)
	for _, r := range s.racks {
		shuffle(rng, r.unfenced.ids)
		shuffle(rng, r.fenced.ids)
	}
}

func shuffle[T any](rng *rand.Rand, items []T) {
	rng.Shuffle(len(items), func(i, j int) { items[i], items[j] = items[j], items[i] })
}

func (r *ring) next(partition int) (id int32, ok bool) {
	if r.partition != partition {
		r.partition, r.taken = partition, 0
		r.start++
	}
	if r.taken == len(r.ids) {
		return 0, false
	}
	id = r.ids[(r.start+r.taken)%len(r.ids)]
	r.taken++
	return id, true
}
