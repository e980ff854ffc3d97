package fifo_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/fifo"
)

func TestQueueBehavesLikeASlice(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 100 {
		var q fifo.Queue[int]
		model := []int{}
		for range 200 {
			switch item, op := random.IntN(20), random.IntN(5); {
			case op == 0 && len(model) > 0:
				require.Equal(t, model[0], q.Pop())
				model = model[1:]
			case op == 1:
				q.Remove(item)
				if i := slices.Index(model, item); i >= 0 {
					model = slices.Delete(model, i, i+1)
				}
			default:
				q.Push(item)
				model = append(model, item)
			}
			items := make([]int, q.Len())
			for i := range items {
				items[i] = q.At(i)
			}
			require.Equal(t, model, items)
		}
	}
}
