package recordapi

import (
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sluice/sluice/examples/broker/internal/cluster/metadata"
	"github.com/sluice/sluice/examples/broker/internal/replica"
	"github.com/sluice/sluice/handlers/logs/topicconfig"
	"github.com/sluice/sluice/internal/batchtest"
	"github.com/sluice/sluice/protocol/records"
)

func TestFlushMillisSyncsEveryReplicaOfAnIdleLog(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	b := c.startAll(2)
	orders := c.create("orders", map[string]string{"flush.ms": "3600000"}, []int32{0, 1})
	awaitSynced := func(end int64) {
		for _, f := range b {
			require.Eventually(t, func() bool { return f.log(orders, 0).Synced() == end }, patience, glance)
		}
	}
	b[0].write(orders, batchtest.Plain(t, 0, "a"))
	assert.Zero(t, b[0].log(orders, 0).Synced())

	c.configure(orders, "flush.ms", "5")
	awaitSynced(1)
	b[0].write(orders, batchtest.Plain(t, 0, "b"))
	awaitSynced(2)
}

// putKeyed writes one batch. Each value's first letter is its key.
func (f *fixture) putKeyed(to *metadata.Topic, age time.Duration, values ...string) {
	var all []records.Record
	for _, value := range values {
		all = append(all, records.Record{
			Key: []byte(value[:1]), Value: []byte(value), Timestamp: time.Now().Add(-age).UnixMilli(),
		})
	}
	b, err := records.Build(records.None, all...)
	require.NoError(f.t, err)
	f.write(to, b)
}

func TestMaxCompactionLagCompactsAnIdleLogHoweverLittleIsNew(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	c.cleanEvery = glance
	f := c.start(0, t.TempDir())
	table := c.create("table", map[string]string{
		"cleanup.policy": "compact", "min.cleanable.dirty.ratio": "1", "max.compaction.lag.ms": "3600000",
	}, []int32{0})
	await := func(want ...string) {
		require.EventuallyWithT(t, func(t *assert.CollectT) { assert.Equal(t, want, f.everything(table)) }, patience, glance)
	}
	f.putKeyed(table, 2*time.Hour, "a1", "b1", "a2")
	await("1:b1", "2:a2")
	f.putKeyed(table, time.Minute, "b2")
	assert.Equal(t, []string{"1:b1", "2:a2", "3:b2"}, f.everything(table))
	c.configure(table, "max.compaction.lag.ms", "1000")
	await("2:a2", "3:b2")
}

func TestNewDefaultsReachTheTopicsThatDoNotOverrideThem(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	follows, overrides := f.newTopic(1), f.create("own", map[string]string{"max.message.bytes": "1000"}, []int32{0})
	require.NoError(t, f.replicas.Retune(replica.Tuning{
		Defaults: topicconfig.Defaults{"max.message.bytes": "10"}, CleanerBackoff: time.Hour, ProducerExpiration: time.Hour,
	}))
	requireCode(t, kerr.MessageTooLarge, f.produce(t, produceRequest(9, follows, batchtest.Plain(t, 0, "a")))[0].ErrorCode)
	requireCode(t, nil, f.produce(t, produceRequest(9, overrides, batchtest.Plain(t, 0, "a")))[0].ErrorCode)
}

// A broker that lags gets a topic's own setting and the new default in one image.
func TestNewDefaultsWaitForTheImageThatHasThem(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	follows, spared := f.newTopic(1), f.newTopic(1)
	produce := func(to *metadata.Topic) int16 {
		return f.produce(t, produceRequest(9, to, batchtest.Plain(t, 0, "a")))[0].ErrorCode
	}
	require.NoError(t, f.replicas.Retune(replica.Tuning{
		Defaults: topicconfig.Defaults{"max.message.bytes": "10"}, From: f.current().Version + 1,
		CleanerBackoff: time.Hour, ProducerExpiration: time.Hour,
	}))
	requireCode(t, nil, produce(spared))
	f.configure(spared, "max.message.bytes", "1000")
	requireCode(t, nil, produce(spared))
	requireCode(t, kerr.MessageTooLarge, produce(follows))
}

func TestASlowCompactionEndsWithItsPolicy(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	began, resume := make(chan struct{}), make(chan struct{})
	c.cleanEvery, c.cleanerRate = glance, sync.OnceValue(func() int64 {
		close(began)
		select {
		case <-resume:
		case <-t.Context().Done():
		}
		return 0
	})
	f := c.start(0, t.TempDir())
	fill := func(name string) *metadata.Topic {
		topic := c.create(name, map[string]string{"cleanup.policy": "compact", "max.compaction.lag.ms": "1"}, []int32{0})
		f.putKeyed(topic, time.Hour, "a1", "a2")
		return topic
	}
	mistake := fill("mistake")
	<-began
	c.configure(mistake, "cleanup.policy", "delete")
	close(resume)

	next := fill("next") // logs are compacted one at a time
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		assert.Equal(t, []string{"1:a2"}, f.everything(next))
	}, patience, glance)
	assert.Equal(t, []string{"0:a1", "1:a2"}, f.everything(mistake))
}
