package placement

import (
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"pgregory.net/rapid"

	"github.com/sluice/sluice/internal/seeded"
)

func TestMain(m *testing.M) { seeded.Main(m) }

func source(seed uint64) *rand.Rand { return rand.New(rand.NewPCG(seed, 0)) }

// inRacks numbers brokers from 0, with one letter for the rack of each.
func inRacks(racks string, fenced ...int32) (brokers []Broker) {
	for id, rack := range racks {
		brokers = append(brokers, Broker{ID: int32(id), Rack: string(rack), Fenced: slices.Contains(fenced, int32(id))})
	}
	return brokers
}

func drawBrokers(t *rapid.T) []Broker {
	brokers := make([]Broker, rapid.IntRange(1, 12).Draw(t, "brokers"))
	for id := range brokers {
		brokers[id] = Broker{int32(id), rapid.SampledFrom([]string{"", "a", "b", "c"}).Draw(t, "rack"), rapid.Bool().Draw(t, "fenced")}
	}
	brokers[rapid.IntRange(0, len(brokers)-1).Draw(t, "unfenced")].Fenced = false
	return brokers
}

func TestStripedProperties(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		brokers, seed := drawBrokers(t), rapid.Uint64().Draw(t, "seed")
		partitions, factor := rapid.IntRange(1, 60).Draw(t, "partitions"), rapid.IntRange(1, len(brokers)).Draw(t, "factor")
		assignment, err := Striped(source(seed), brokers, partitions, factor)
		require.NoError(t, err)
		require.Len(t, assignment, partitions)
		require.NoError(t, CheckManual(brokers, assignment))

		for _, replicas := range assignment {
			require.Len(t, replicas, factor)
			require.False(t, brokers[replicas[0]].Fenced, "the leader is fenced")
			perRack := map[string]int{}
			for _, id := range replicas {
				perRack[brokers[id].Rack]++
			}
			for _, spare := range brokers {
				if slices.Contains(replicas, spare.ID) {
					continue
				}
				require.GreaterOrEqual(t, perRack[spare.Rack]+1, slices.Max(slices.Collect(maps.Values(perRack))), "racks are uneven: %v", replicas)
				for _, id := range replicas {
					require.False(t, brokers[id].Fenced && !spare.Fenced && brokers[id].Rack == spare.Rack, "%d was passed over in %v", spare.ID, replicas)
				}
			}
		}

		again, err := Striped(source(seed), rapid.Permutation(brokers).Draw(t, "order"), partitions, factor)
		require.NoError(t, err)
		require.Equal(t, assignment, again)
	})
}

func TestStripedSpreadsLeadersEvenly(t *testing.T) {
	for seed := range uint64(20) {
		for _, racks := range []string{"aaa", "abc"} {
			assignment, err := Striped(source(seed), inRacks(racks), 6, 1)
			require.NoError(t, err)
			require.ElementsMatch(t, [][]int32{{0}, {0}, {1}, {1}, {2}, {2}}, assignment)
		}
	}
}

func TestStripedUsesEveryReplicaSet(t *testing.T) {
	assignment, err := Striped(source(1), inRacks("aaaa"), 200, 2)
	require.NoError(t, err)
	pairs := map[[2]int32]int{}
	for _, replicas := range assignment {
		pairs[[2]int32(replicas)]++
	}
	require.Len(t, pairs, 12)
	for pair, count := range pairs {
		require.InDelta(t, 200/12, count, 10, "%v", pair)
	}
}

func TestModulo(t *testing.T) {
	assignment, err := Modulo([]Broker{{ID: 30}, {ID: 10}, {ID: 20}}, 1, 3, 2)
	require.NoError(t, err)
	require.Equal(t, [][]int32{{20, 30}, {30, 10}, {10, 20}}, assignment)

	rapid.Check(t, func(t *rapid.T) {
		brokers := drawBrokers(t)
		assignment, err := Modulo(brokers, rapid.IntRange(0, 50).Draw(t, "first"), 20, rapid.IntRange(1, len(brokers)).Draw(t, "factor"))
		require.NoError(t, err)
		require.NoError(t, CheckManual(brokers, assignment))
		for _, replicas := range assignment {
			require.False(t, brokers[replicas[0]].Fenced, "the leader is fenced")
		}
	})
}

func TestImpossibleRequests(t *testing.T) {
	for reason, c := range map[string]struct {
		brokers            []Broker
		partitions, factor int
		code               error
	}{
		"must be at least 1, and is 0":  {inRacks("ab"), 1, 0, kerr.InvalidReplicationFactor},
		"none is unfenced":              {inRacks("ab", 0, 1), 1, 1, kerr.InvalidReplicationFactor},
		"only 2 brokers are registered": {inRacks("ab", 0), 1, 3, kerr.InvalidReplicationFactor},
		"must be at least 1, and is -1": {inRacks("ab"), -1, 1, kerr.InvalidPartitions},
	} {
		_, striped := Striped(source(1), c.brokers, c.partitions, c.factor)
		_, modulo := Modulo(c.brokers, 0, c.partitions, c.factor)
		for _, err := range []error{striped, modulo} {
			require.ErrorIs(t, err, c.code)
			require.ErrorContains(t, err, reason)
		}
	}
}

func TestBadManualAssignments(t *testing.T) {
	for reason, assignment := range map[string][][]int32{
		"no partitions":  nil,
		"no replicas":    {{}},
		"entry 0 has 2":  {{0, 1}, {0}},
		"not registered": {{0, 7}},
		"broker 1 twice": {{1, 1}},
		"is fenced":      {{2}},
	} {
		err := CheckManual(inRacks("aaa", 2), assignment)
		require.ErrorIs(t, err, kerr.InvalidReplicaAssignment)
		require.ErrorContains(t, err, reason)
	}
}
