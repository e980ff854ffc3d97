package history

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func sound() *Partition {
	log := func() []Record { return []Record{{0, 0, 0}, {1, 0, 1}, {0, 1, 2}, {0, 2, 3}} }
	return &Partition{Acknowledged: log()[:3], Read: [][]Record{log(), log()[:1]}, Final: log(), Replicas: [][]byte{{1}, {1}}}
}

func TestEachBreachIsFound(t *testing.T) {
	require.NoError(t, sound().Check())
	for kind, spoil := range map[error]func(*Partition){
		ErrLost:      func(p *Partition) { p.Acknowledged = append(p.Acknowledged, Record{1, 1, 3}) },
		ErrDoubled:   func(p *Partition) { p.Final = append(p.Final, Record{0, 1, 4}) },
		ErrReordered: func(p *Partition) { p.Final = append(p.Final, Record{1, 2, 4}, Record{1, 1, 5}) },
		ErrVanished:  func(p *Partition) { p.Final = p.Final[:3] },
		ErrSkipped:   func(p *Partition) { p.Read[0] = p.Read[0][1:] },
		ErrDiverged:  func(p *Partition) { p.Replicas[1][0] = 2 },
	} {
		p := sound()
		spoil(p)
		err := p.Check()
		require.ErrorIs(t, err, kind)
		require.NotContains(t, err.Error(), "\n", "only one kind was planted")
	}
}
