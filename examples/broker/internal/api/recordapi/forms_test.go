package recordapi

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sluice/sluice/internal/batchtest"
	"github.com/sluice/sluice/internal/batchtest/forms"
)

// An earlier release may have acknowledged such batches.
func TestFormsThatProduceRefusesAreStillReplicatedAndServed(t *testing.T) {
	c := newCluster(t)
	b := c.startAll(2)
	orders := c.create("orders", nil, []int32{0, 1})
	for _, form := range forms.All() {
		if form.Refuser == forms.Nobody {
			continue
		}
		batch := form.Batch(t, 0)
		refusal := b[0].produce(t, produceRequest(9, orders, batch))[0]
		require.Equal(t, kerr.InvalidRecord.Code, refusal.ErrorCode, form)
		_, err := b[0].partition(orders, 0).Append(batch, false)
		require.NoError(t, err, form)
	}
	b[0].write(orders, batchtest.Plain(t, 0, "once the follower has this, it has them all"))
	stored := b[0].segment(orders)

	b[0].stop()
	b[0].fence()
	f := b[1].restart()
	got := f.fetch(t, fetchRequest(12, orders, 0))[0]
	requireCode(t, nil, got.ErrorCode)
	assert.Equal(t, stored, got.RecordBatches)
}
