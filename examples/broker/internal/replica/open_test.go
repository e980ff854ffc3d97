package replica

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/examples/broker/internal/cluster/metadata"
	"github.com/sluice/sluice/examples/broker/internal/storage/datadir"
	"github.com/sluice/sluice/internal/batchtest"
)

func TestALogVouchesOnlyForWhatItsSavedWatermarkProves(t *testing.T) {
	m, image := loneBroker(t)
	defer m.Close()
	require.NoError(t, m.Apply(image))
	p, err := m.Topic("orders").Partition(0)
	require.NoError(t, err)
	for _, epoch := range []int32{1, 1, 5, 5} {
		_, err := p.log.Append(batchtest.Plain(t, 0, "x"), epoch)
		require.NoError(t, err)
	}

	for _, c := range []struct {
		name      string
		saved     datadir.Watermark
		fault     metadata.Fault
		committed int64
	}{
		{"within the log", datadir.Watermark{Offset: 3, Epoch: 5}, metadata.NoFault, 3},
		{"beyond it, in its last epoch", datadir.Watermark{Offset: 6, Epoch: 5}, metadata.Short, 6},
		{"beyond it, in a later epoch", datadir.Watermark{Offset: 6, Epoch: 7}, metadata.Short, 2},
		{"within it, in another epoch", datadir.Watermark{Offset: 4, Epoch: 7}, metadata.Damaged, 0},
	} {
		fault, committed := judge(p.log, c.saved)
		assert.Equal(t, c.fault, fault, c.name)
		assert.Equal(t, c.committed, committed, c.name)
	}
}
