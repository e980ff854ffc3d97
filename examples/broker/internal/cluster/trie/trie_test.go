package trie

import (
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

// A version is a Map, and a plain map that was given the same changes. Each value is unique.
type version struct {
	Map[int, int]
	want map[int]int
}

func TestEveryVersionAgreesWithAPlainMap(t *testing.T) {
	const keys = 5000 // enough for many to share a chain
	random, serial := rand.New(rand.NewPCG(1, 2)), 0
	versions := []version{{want: map[int]int{}}}
	for _, changes := range []int{1, keys, 1, 100, keys} {
		next := versions[len(versions)-1]
		next.want = maps.Clone(next.want)
		for range changes {
			key := random.IntN(keys)
			if serial++; serial%4 == 0 {
				next.Map = next.Without(key)
				delete(next.want, key)
			} else {
				next.Map = next.With(key, serial)
				next.want[key] = serial
			}
		}
		versions = append(versions, next)
	}

	for i, v := range versions {
		require.Equal(t, len(v.want), v.Len())
		require.Equal(t, slices.Sorted(maps.Values(v.want)), slices.Sorted(v.Values()))

		old, unreported := versions[max(i-1, 0)], map[[2]int]bool{}
		for key := range keys {
			require.Equal(t, v.want[key], v.Get(key))
			if old.want[key] != v.want[key] {
				unreported[[2]int{old.want[key], v.want[key]}] = true
			}
		}
		for before, after := range v.ChangesSince(old.Map) {
			require.True(t, unreported[[2]int{before, after}])
			delete(unreported, [2]int{before, after})
		}
		require.Empty(t, unreported)
	}
}
