package history

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

// soundCopier has a transaction of each outcome. Of its two unknown ones, the second was committed.
func soundCopier() *Copier {
	return &Copier{
		Transactions: []Transaction{{0, 2, Committed}, {2, 4, Aborted}, {2, 4, Unknown}, {2, 4, Unknown}},
		Read:         [][]Copy{{{0, 0, 0}, {0, 1, 1}, {3, 2, 0}, {3, 3, 1}}},
		Position:     4,
	}
}

func TestEachBreachOfATransactionIsFound(t *testing.T) {
	require.NoError(t, soundCopier().Check())
	alsoRead := func(more ...Copy) func(*Copier) {
		return func(c *Copier) { c.Read[0] = append(c.Read[0], more...) }
	}
	for name, c := range map[string]struct {
		kind  error
		spoil func(*Copier)
	}{
		"aborted":          {ErrDirty, alsoRead(Copy{1, 2, 0})},
		"never begun":      {ErrDirty, alsoRead(Copy{4, 4, 0})},
		"never written":    {ErrDirty, alsoRead(Copy{3, 4, 0})},
		"record twice":     {ErrDoubled, alsoRead(Copy{3, 3, 1})},
		"input twice":      {ErrDoubled, alsoRead(Copy{2, 2, 0}, Copy{2, 3, 1})},
		"committed":        {ErrLost, func(c *Copier) { c.Transactions[2].Outcome = Committed }},
		"half":             {ErrTorn, func(c *Copier) { c.Read[0], c.Position = c.Read[0][:3], 3 }},
		"backward":         {ErrReordered, func(c *Copier) { slices.Reverse(c.Read[0]) }},
		"records, alone":   {ErrMisplaced, func(c *Copier) { c.Position = 2 }},
		"an offset, alone": {ErrMisplaced, func(c *Copier) { c.Read[0] = c.Read[0][:2] }},
		"another winner": {ErrDisagreed, func(c *Copier) {
			c.Read = append(c.Read, []Copy{{0, 0, 0}, {0, 1, 1}, {2, 2, 0}, {2, 3, 1}})
		}},
	} {
		copier := soundCopier()
		c.spoil(copier)
		err := copier.Check()
		require.ErrorIs(t, err, c.kind, name)
		require.NotContains(t, err.Error(), "\n", "%s: only one kind was planted", name)
	}
}
