package group

import (
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// commitFor commits offset 1 of orders as a tool would, with a retention of its own.
func (w *world) commitFor(retentionMillis int64) {
	answers := []kmsg.OffsetCommitResponseTopic{{Partitions: make([]kmsg.OffsetCommitResponseTopicPartition, 1)}}
	require.Nil(w.t, w.Commit(w.now, &kmsg.OffsetCommitRequest{
		Version: 2, Group: "g", Generation: -1, RetentionTimeMillis: retentionMillis,
		Topics: []kmsg.OffsetCommitRequestTopic{
			{Topic: "orders", Partitions: []kmsg.OffsetCommitRequestTopicPartition{{Offset: 1}}},
		},
	}, answers))
}

func TestACommitsOwnRetentionDecidesWhenItExpires(t *testing.T) {
	for name, c := range map[string]struct {
		asked int64
		kept  time.Duration
	}{
		"longer":  {(3 * retention).Milliseconds(), 3 * retention},
		"shorter": {(retention / 2).Milliseconds(), retention / 2},
		"none":    {-1, retention},
		"zero":    {0, retention},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.commitFor(c.asked)
			w.failOver()
			w.pass(c.kept - time.Minute)
			assert.EqualValues(t, 1, w.committed("orders"))
			w.pass(time.Hour)
			assert.EqualValues(t, -1, w.committed("orders"))
		})
	}
}

func TestTheLongestRetentionDoesNotOverflow(t *testing.T) {
	w := newWorld(t)
	w.commitFor(math.MaxInt64)
	w.failOver()
	w.pass(10 * retention)
	assert.EqualValues(t, 1, w.committed("orders"))
}

func TestOffsetsDoNotExpireDuringARebalance(t *testing.T) {
	for _, state := range []string{"PreparingRebalance", "CompletingRebalance"} {
		t.Run(state, func(t *testing.T) {
			w := newWorld(t)
			a := w.consumer("range")
			w.stabilize(a)
			require.Nil(t, a.commit("audit", 2, ""))
			w.beat(retention-time.Second, a)

			w.consumer("range").join()
			if state == "CompletingRebalance" {
				a.join()
			}
			w.beat(2*time.Second, a)
			require.Equal(t, state, w.describe().State)
			assert.EqualValues(t, 2, w.committed("audit"), "the next generation may subscribe to it")
		})
	}
}

func TestAtLevelOneACommitsOwnRetentionIsHonouredButNotStored(t *testing.T) {
	atLevelOne := func(c *Config) { c.Level = func() int { return 1 } }
	plain, w := newWorld(t, atLevelOne), newWorld(t, atLevelOne)
	plain.commitFor(-1)
	w.commitFor((3 * retention).Milliseconds())
	assert.Equal(t, plain.log, w.log)
	w.pass(2 * retention)
	assert.EqualValues(t, 1, w.committed("orders"))
}
