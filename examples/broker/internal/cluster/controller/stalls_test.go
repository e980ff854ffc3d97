package controller

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/examples/broker/internal/cluster/metadata"
)

// comparison is a cluster whose partitions wait for the reports of brokers 2 and 3.
type comparison struct {
	*Controller
	t     *testing.T
	began int64 // the version before they lost their leader
}

func startComparison(t *testing.T, partitions int) *comparison {
	c := &comparison{Controller: startAlone(t, Balancing{}), t: t}
	c.do(metadata.Command{RaiseLevel: &metadata.LevelRaise{Level: metadata.SecondLevel}})
	c.arrive(2, "first")
	c.arrive(3, "first")
	assignment := slices.Repeat([][]int32{{2, 3}}, partitions)
	c.do(metadata.Command{CreateTopics: []metadata.NewTopic{{Name: "t", ID: [16]byte{1}, Assignment: assignment}}})
	c.began = c.log.image().Version
	c.do(metadata.Command{Fence: []metadata.BrokerRef{c.broker(2).Ref(), c.broker(3).Ref()}})
	c.beat(3, c.began)
	c.arrive(2, "second")
	return c
}

func (c *comparison) do(command metadata.Command) {
	_, err := c.commit(c.t.Context(), &command)
	require.NoError(c.t, err)
}

func (c *comparison) broker(id int32) metadata.Broker {
	b, _ := c.log.image().Broker(id)
	return b
}

func (c *comparison) partition(i int32) metadata.Partition {
	return c.log.image().Topic("t").Partitions[i]
}

func (c *comparison) beat(id int32, applied int64) {
	_, err := SendHeartbeat.Serve(c.t.Context(), c.Controller, &Heartbeat{Broker: c.broker(id), Applied: applied})
	require.NoError(c.t, err)
}

func (c *comparison) arrive(id int32, incarnation string) {
	c.do(metadata.Command{Arrive: &metadata.Arrival{
		Broker: metadata.Broker{ID: id, Incarnation: incarnation, Directory: "disk"}, DefaultMinISR: 2,
		Past: metadata.Past{BrokerEpoch: c.broker(id).Epoch, Stop: metadata.Killed},
	}})
	c.beat(id, c.broker(id).Epoch)
}

func (c *comparison) report(id, partition int32) {
	_, err := Propose.Serve(c.t.Context(), c.Controller, &metadata.Command{Report: &metadata.Reports{
		Broker: c.broker(id).Ref(),
		Logs: []metadata.LogReport{
			{TopicID: [16]byte{1}, Partition: partition, LeaderEpoch: c.partition(partition).LeaderEpoch, Copy: &metadata.Copy{}},
		},
	}})
	require.NoError(c.t, err)
}

// runWithHungDisk has broker 3 send heartbeats, but act on nothing.
func (c *comparison) runWithHungDisk() {
	for range 60 {
		time.Sleep(250 * time.Millisecond)
		c.beat(2, c.log.image().Version)
		c.beat(3, c.began)
	}
}

func TestABrokerThatNeverReportsItsLogCountsAsAway(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := startComparison(t, 1)
		c.runWithHungDisk()
		require.False(t, c.broker(3).Fenced, "with no log to compare, nothing would be gained")

		c.report(2, 0)
		c.runWithHungDisk()
		require.EqualValues(t, 2, c.partition(0).Leader)
		assert.True(t, c.broker(3).Fenced)

		endTerm := c.startTerm(t.Context())
		defer endTerm()
		synctest.Wait()
		c.beat(3, c.began)
		require.True(t, c.broker(3).Fenced, "a new controller keeps it out too")

		c.beat(3, c.log.image().Version)
		assert.False(t, c.broker(3).Fenced)
		assert.EqualValues(t, metadata.NoLeader, c.partition(0).Leader, "the logs are compared again, as for any that was away")
	})
}

func TestBrokersThatKeepReportingAreNotStalledThoughTheyOweEverMore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const partitions = 100
		c := startComparison(t, partitions)
		for i := range int32(partitions) {
			c.report(2, i)
			c.report(3, partitions-1-i)
			time.Sleep(250 * time.Millisecond)
			synctest.Wait()
			require.False(t, c.broker(2).Fenced || c.broker(3).Fenced, "after %d reports", i+1)
			c.beat(2, c.log.image().Version)
			c.beat(3, c.log.image().Version)
		}
		assert.NotEqualValues(t, metadata.NoLeader, c.partition(0).Leader)
	})
}
