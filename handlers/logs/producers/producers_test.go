package producers

import (
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
)

func TestSequences(t *testing.T) {
	var table Table
	var end int64
	for i, step := range []struct {
		Stamp
		partial bool
		offset  int64
		refusal error
	}{
		{Stamp: Stamp{1, 0, 2, 2}, refusal: kerr.OutOfOrderSequenceNumber}, // a stranger starts at 0
		{Stamp: Stamp{1, 0, 0, 1}, offset: 0},
		{Stamp: Stamp{1, 0, 2, 2}, offset: 1},
		{Stamp: Stamp{1, 0, 0, 1}, offset: 0},
		{Stamp: Stamp{1, 0, 0, 0}, refusal: kerr.OutOfOrderSequenceNumber},
		{Stamp: Stamp{1, 0, 4, 4}, refusal: kerr.OutOfOrderSequenceNumber},
		{Stamp: Stamp{1, 1, 3, 3}, refusal: kerr.OutOfOrderSequenceNumber},
		{Stamp: Stamp{1, 1, 0, 0}, offset: 2},
		{Stamp: Stamp{1, 0, 3, 3}, refusal: kerr.InvalidProducerEpoch},
		{Stamp: Stamp{2, 0, math.MaxInt32, 0}, partial: true, offset: 3}, // unless it may be no stranger
		{Stamp: Stamp{2, 0, 1, 1}, offset: 4},
		{Stamp: Stamp{2, 0, 2, 2}, offset: 5},
		{Stamp: Stamp{2, 0, 3, 3}, offset: 6},
		{Stamp: Stamp{2, 0, 4, 4}, offset: 7},
		{Stamp: Stamp{2, 0, math.MaxInt32, 0}, offset: 3},
		{Stamp: Stamp{2, 0, 5, 5}, offset: 8},
		{Stamp: Stamp{2, 0, math.MaxInt32, 0}, refusal: kerr.OutOfOrderSequenceNumber}, // only five are kept
		{Stamp: Stamp{-1, -1, -1, -1}, offset: 9},
		{Stamp: Stamp{-1, -1, -1, -1}, offset: 10},
	} {
		offset, repeated, err := table.Check(step.Stamp, !step.partial)
		require.ErrorIs(t, err, step.refusal, "step %d", i)
		if err == nil && !repeated {
			offset = end
			table.Add(step.Stamp, offset)
			end++
		}
		require.Equal(t, step.offset, offset, "step %d", i)
	}
}

func TestTheLongestSilentAreForgottenAndMayResume(t *testing.T) {
	var table Table
	for id := range int64(maxProducers) {
		table.Add(Stamp{ID: id}, id)
	}
	table.Add(Stamp{ID: 0, First: 1, Last: 1}, maxProducers)
	table.Add(Stamp{ID: maxProducers}, maxProducers+1)
	assert.Len(t, table, maxProducers+1-maxProducers/4)
	assert.Contains(t, table, int64(0))
	assert.NotContains(t, table, int64(1))
	_, _, err := table.Check(Stamp{ID: 1, First: 1, Last: 1}, true)
	assert.NoError(t, err)
}

func TestOnlyTheSilentExpire(t *testing.T) {
	var table Table
	for id := range int64(1000) {
		table.Add(Stamp{ID: id}, id)
	}
	now := time.Now()
	expire := func(after time.Duration, wantBelow int64, wantChanged bool) {
		t.Helper()
		below, changed := table.expire(now.Add(after), time.Hour)
		assert.Equal(t, wantBelow, below)
		assert.Equal(t, wantChanged, changed)
	}
	expire(0, 0, true)
	expire(time.Hour-time.Millisecond, 0, false)
	table.Add(Stamp{ID: 999, First: 1, Last: 1}, 1000)
	expire(time.Hour, 999, true)
	assert.Len(t, table, 1)
	expire(2*time.Hour, 1000, true)
	assert.Empty(t, table)
}
