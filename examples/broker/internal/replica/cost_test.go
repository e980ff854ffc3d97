package replica

import (
	"fmt"
	"runtime"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/examples/broker/internal/cluster/metadata"
	"github.com/sluice/sluice/examples/broker/internal/storage/datadir"
	"github.com/sluice/sluice/internal/batchtest"
)

// A crowdedBroker leads some topics of one partition each, beside those of loneBroker.
type crowdedBroker struct {
	*Manager
	t *testing.T
}

func newCrowdedBroker(t *testing.T, topics int) crowdedBroker {
	m, image := loneBroker(t)
	t.Cleanup(func() { assert.NoError(t, m.Close()) })
	require.NoError(t, m.Apply(image))
	b, crowd := crowdedBroker{m, t}, []metadata.NewTopic{}
	for i := range topics {
		crowd = append(crowd, metadata.NewTopic{Name: fmt.Sprint(i), ID: metadata.NewID(), Assignment: [][]int32{{0}}})
	}
	b.do(metadata.Command{CreateTopics: crowd})
	return b
}

// do returns once the broker has done all that follows from the command.
func (b crowdedBroker) do(command metadata.Command) {
	image, result := b.Image().Apply(b.Image().Version+1, &command)
	require.Zero(b.t, result.Refused)
	for _, item := range result.Items {
		require.Zero(b.t, item)
	}
	require.NoError(b.t, b.Apply(image))
	synctest.Wait()
}

func (s *partitionSet) size() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.members)
}

func allocatedBy(work func()) (bytes uint64) {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	work()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

func TestAChangeCostsTheSameBesideManyTopics(t *testing.T) {
	id := metadata.NewID()
	changes := []metadata.Command{
		{CreateTopics: []metadata.NewTopic{{Name: "new", ID: id, Assignment: [][]int32{{0}}}}},
		{AlterISR: &metadata.ISRProposal{
			Leader:  metadata.BrokerRef{Epoch: 1},
			Changes: []metadata.ISRChange{{TopicID: id, ISR: []int32{0}, BrokerEpochs: []int64{1}}},
		}},
		{AddPartitions: []metadata.NewPartitions{{TopicID: id, From: 1, Assignment: [][]int32{{0}}}}},
		{AlterConfigs: []metadata.ConfigChange{{TopicID: id, Values: map[string]*string{"cleanup.policy": new("compact")}}}},
		{DeleteTopics: [][16]byte{id}},
	}
	costs := func(topics int) (bytes []uint64) {
		synctest.Test(t, func(t *testing.T) {
			b := newCrowdedBroker(t, topics)
			time.Sleep(checkpointInterval + time.Second)
			for _, change := range changes {
				bytes = append(bytes, allocatedBy(func() { b.do(change) }))
			}
		})
		return bytes
	}
	// A copy of any table of topics would take at least 8 bytes for each.
	const crowd = 10_000
	alone, crowded := costs(0), costs(crowd)
	for i := range changes {
		assert.Less(t, crowded[i], alone[i]+4*crowd, "change %d", i)
	}
}

func TestSweepsVisitOnlyThePartitionsThatHaveMoved(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newCrowdedBroker(t, 50)
		write := func(topic string) *Partition {
			p, err := b.Topic(topic).Partition(0)
			require.NoError(t, err)
			_, err = p.Append(batchtest.Plain(t, 0, "x"), true)
			require.NoError(t, err)
			return p
		}
		stored := func() map[datadir.LogName]datadir.Watermark {
			time.Sleep(checkpointInterval)
			synctest.Wait()
			marks, err := b.opts.Dir.HighWatermarks()
			require.NoError(t, err)
			return marks
		}
		first := write("0")
		require.Len(t, stored(), 1)
		require.Zero(t, b.unsaved.size())

		second := write("1")
		assert.Equal(t, 1, b.unsaved.size())
		assert.Zero(t, b.awaiting.size())
		assert.Empty(t, slices.Collect(replicasOf(b.held.Load().compacted)))
		assert.Len(t, stored(), 2)

		write("1")
		b.do(metadata.Command{DeleteTopics: [][16]byte{first.topicID}})
		marks := stored()
		assert.Len(t, marks, 1)
		assert.EqualValues(t, 2, marks[second.name].Offset)
	})
}
