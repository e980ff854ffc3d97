package controller

import (
	"testing"

	"github.com/hashicorp/raft"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sluice/sluice/examples/broker/internal/cluster/metadata"
)

func TestANodeThatIsTooFarBehindGetsASnapshot(t *testing.T) {
	l := newReplicatedLog()
	grow := func(count int) {
		for range count {
			l.Apply(&raft.Log{Index: uint64(l.image().Version + 1), Data: []byte(`{"Activate":{"ClusterID":"c"}}`)})
		}
	}
	snapshotVersion := func() int64 {
		chunk, err := l.chunk(0, 0)
		require.NoError(t, err)
		return chunk.Version
	}
	grow(1)
	assert.EqualValues(t, 1, snapshotVersion())
	grow(maxRecent)
	entries, _, _ := l.after(1)
	assert.Len(t, entries, maxRecent)
	assert.EqualValues(t, 1, snapshotVersion(), "the commands still follow on from it")

	grow(1)
	_, _, ok := l.after(1)
	assert.False(t, ok)
	assert.EqualValues(t, maxRecent+2, snapshotVersion())
}

func TestAnUnreadableEntryChangesNothing(t *testing.T) {
	image, result := Entry{Version: 1, Command: []byte(`{"Activate":{"ClusterID":"c"},"Fence":7}`)}.ApplyTo(new(metadata.Image))
	require.ErrorIs(t, result.Refused.Err(), kerr.InvalidRequest)
	assert.Empty(t, image.ClusterID)
}
