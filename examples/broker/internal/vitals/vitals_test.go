package vitals

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/sluice/sluice/examples/broker/internal/cluster/controller"
	"github.com/sluice/sluice/examples/broker/internal/cluster/metadata"
	"github.com/sluice/sluice/examples/broker/internal/replica"
)

func TestASamplerThatHangsHoldsUpNoScrapeAndItsSampleExpires(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		results := make(chan int, 1)
		results <- 1
		s := startSampler(t.Context(), func(ctx context.Context) (result int) {
			select {
			case result = <-results:
			case <-ctx.Done():
			}
			return result
		})
		time.Sleep(maxSampleAge)
		assert.Equal(t, 1, s.latest())
		time.Sleep(time.Second)
		assert.Zero(t, s.latest())
		results <- 2
		synctest.Wait()
		assert.Equal(t, 2, s.latest())
	})
}

func TestCostlySamplingRestsWhileNobodyScrapes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var taken atomic.Int64
		s := startRestingSampler(t.Context(), unwatchedAfter, func(context.Context) int64 { return taken.Add(1) })
		for range 5 {
			time.Sleep(unwatchedAfter / 2)
			require.NotZero(t, s.latest())
		}
		time.Sleep(unwatchedAfter + time.Minute)
		before := taken.Load()
		time.Sleep(time.Hour)
		require.Equal(t, before, taken.Load())

		s.latest()
		synctest.Wait()
		assert.Equal(t, before+1, s.latest())
	})
}

func TestAnyNameMakesAShortValidLabelOfItsOwn(t *testing.T) {
	assert.Equal(t, "żółw \"a\"\n", nameLabel("żółw \"a\"\n"))
	rapid.Check(t, func(t *rapid.T) {
		stem := strings.Repeat("é", rapid.IntRange(0, 200).Draw(t, "length")) + string(rapid.SliceOf(rapid.Byte()).Draw(t, "bytes"))
		label := nameLabel(stem + "\xfe")
		require.True(t, utf8.ValidString(label))
		require.LessOrEqual(t, len(label), maxLabelBytes)
		require.NotEqual(t, label, nameLabel(stem+"\xff"))
	})
}

func TestTopicsBeyondTheLimitAreSummedInCountersThatNeverFall(t *testing.T) {
	topics := make([]replica.TopicUsage, maxNamedTopics+3)
	for i := range topics {
		topics[i] = replica.TopicUsage{ID: metadata.NewID(), Name: fmt.Sprint(i), LogBytes: int64(i + 1), ProducedBytes: 10}
	}
	var series topicSeries
	shown := series.update(topics)
	require.Len(t, shown, maxNamedTopics+1)
	assert.Equal(t, replica.TopicUsage{Name: other, LogBytes: 1 + 2 + 3, ProducedBytes: 30}, shown[maxNamedTopics])

	topics = topics[1 : len(topics)-1] // one that was summed goes, and one that had a place
	topics[0].ProducedBytes += 5
	shown = series.update(topics)
	assert.Equal(t, "2", shown[0].Name)
	assert.Equal(t, replica.TopicUsage{Name: other, LogBytes: 2, ProducedBytes: 35}, shown[maxNamedTopics])

	assert.Equal(t, topics[:1], series.update(topics[:1]))
	assert.Len(t, series.topics, 1)
}

func TestLagsBeyondTheLimitAreTheLeastAndAreSummed(t *testing.T) {
	lags := map[reading]int64{}
	for i := range int64(maxLagSeries + 3) {
		lags[reading{fmt.Sprint(i), "t"}] = i + 1
	}
	shown := greatest(lags)
	require.Len(t, shown, maxLagSeries+1)
	assert.Equal(t, groupLag{reading{other, other}, 1 + 2 + 3}, shown[maxLagSeries])
}

// A testCluster has brokers 1 to 4 at the first feature level.
type testCluster struct{ *metadata.Image }

func newTestCluster(t testing.TB) *testCluster {
	c := &testCluster{new(metadata.Image)}
	for id := int32(1); id <= 4; id++ {
		c.do(t, metadata.Command{Register: &metadata.Broker{ID: id, Incarnation: "first", Directory: "disk"}})
		c.do(t, metadata.Command{Unfence: &metadata.BrokerRef{ID: id, Epoch: c.Version}})
	}
	return c
}

func (c *testCluster) do(t testing.TB, command metadata.Command) {
	var result metadata.Result
	c.Image, result = c.Apply(c.Version+1, &command)
	require.Empty(t, slices.DeleteFunc(append(result.Items, result.Refused), func(r metadata.Refusal) bool { return r.Code == 0 }))
}

func TestAMoveRaisesNoAlarmButALostReplicaDoes(t *testing.T) {
	c, id := newTestCluster(t), metadata.NewID()
	c.do(t, metadata.Command{CreateTopics: []metadata.NewTopic{
		{Name: "moving", ID: id, Assignment: [][]int32{{1, 2, 3}}},
		{Name: "pair", ID: metadata.NewID(), Assignment: [][]int32{{1, 2}}},
		{Name: "lone", ID: metadata.NewID(), Assignment: [][]int32{{2}}},
	}})
	c.do(t, metadata.Command{Reassign: []metadata.Reassignment{{TopicID: id, Target: []int32{1, 2, 4}}}})
	assert.Equal(t, tally{led: 2, hosted: 2}, tallyFor(1, c.Image, 2))
	assert.Equal(t, tally{hosted: 1, outOfSync: 1}, tallyFor(4, c.Image, 2))
	assert.EqualValues(t, 2, countOffline(c.Image, map[int32]bool{1: true}))

	second, _ := c.Broker(2)
	c.do(t, metadata.Command{Fence: []metadata.BrokerRef{second.Ref()}})
	assert.Equal(t, tally{led: 2, underReplicated: 2, underMinISR: 1, hosted: 2}, tallyFor(1, c.Image, 2))
	assert.EqualValues(t, 1, countOffline(c.Image, nil))
}

func TestStoppingCountsOnlyOnNodesThatArePresentAndStaying(t *testing.T) {
	c := newTestCluster(t)
	c.do(t, metadata.Command{CreateTopics: []metadata.NewTopic{
		{Name: "t", ID: metadata.NewID(), Assignment: slices.Repeat([][]int32{{1, 2}}, maxListed+2)},
	}})
	present := controller.Attendance{Voters: []int32{1, 2, 3}, PresentVoters: []int32{1, 2, 3}, PresentBrokers: []int32{1, 2}}
	assert.Empty(t, partitionObjections(1, present, c.Image))
	assert.Empty(t, quorumObjection(1, present, c.Image))

	present.PresentBrokers = []int32{1}
	objections := partitionObjections(1, present, c.Image)
	assert.Equal(t, []string{"t-19 would go offline", "and 2 more partitions"}, objections[maxListed-1:])
	assert.Empty(t, partitionObjections(4, present, c.Image))

	third, _ := c.Broker(3)
	c.do(t, metadata.Command{ShutDown: new(third.Ref())})
	assert.Equal(t, []string{"the quorum would have 1 of its 3 voters and needs 2"}, quorumObjection(1, present, c.Image))
	assert.Empty(t, quorumObjection(4, present, c.Image))
}

func TestANodeThatIsAboutToVoteMayStopOnlyIfAVoterCould(t *testing.T) {
	c := newTestCluster(t)
	present := controller.Attendance{Voters: []int32{1}, PresentVoters: []int32{1}, Learners: []int32{3}}
	assert.Equal(t, []string{"the quorum would have 1 of its 2 voters and needs 2"}, quorumObjection(3, present, c.Image))

	present.Voters, present.PresentVoters = []int32{1, 2}, []int32{1, 2}
	assert.Empty(t, quorumObjection(3, present, c.Image))
	assert.NotEmpty(t, quorumObjection(2, present, c.Image), "nobody else may count on it yet")
}
