package replica

import (
	"context"
	"errors"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/examples/broker/internal/cluster/metadata"
	"github.com/sluice/sluice/examples/broker/internal/storage/commitlog"
	"github.com/sluice/sluice/examples/broker/internal/storage/datadir"
	"github.com/sluice/sluice/internal/batchtest"
	"github.com/sluice/sluice/reactor/client"
)

// A faultTaker is a controller that only passes on the faults that it is told of.
type faultTaker struct {
	Controller
	faults chan metadata.Fault
}

func (faultTaker) BrokerEpoch() int64 { return 1 }

func (c faultTaker) Report(_ context.Context, reports metadata.Reports) error {
	for _, l := range reports.Logs {
		c.faults <- l.Fault
	}
	return nil
}

// A repairedCluster has broker 1 as the preferred leader of a partition, whose log a repair has just emptied.
type repairedCluster struct {
	*testing.T
	image   *metadata.Image
	brokers []metadata.BrokerRef
	manager *Manager
	faults  chan metadata.Fault
}

func (c *repairedCluster) do(command metadata.Command) {
	c.image, _ = c.image.Apply(c.image.Version+1, &command)
}

func (c *repairedCluster) state() metadata.Partition { return c.image.Topic("orders").Partitions[0] }

func (c *repairedCluster) replica() *Partition {
	p, err := c.manager.Topic("orders").Partition(0)
	require.NoError(c, err)
	return p
}

func (c *repairedCluster) tellTheBroker() {
	require.NoError(c, c.manager.Apply(c.image))
	synctest.Wait()
}

// admit is the leader's proposal, made on the strength of a fetch from before the cut.
func (c *repairedCluster) admit() {
	c.do(metadata.Command{AlterISR: &metadata.ISRProposal{Leader: c.brokers[0], Changes: []metadata.ISRChange{{
		TopicID: [16]byte{1}, ISR: []int32{0, 1}, BrokerEpochs: []int64{c.brokers[0].Epoch, c.brokers[1].Epoch},
	}}}})
	require.Len(c, c.state().ISR, 2)
}

func (c *repairedCluster) elect() {
	c.do(metadata.Command{Elect: []metadata.Election{{TopicID: [16]byte{1}, Partitions: []int32{0}}}})
	require.EqualValues(c, 1, c.state().Leader)
}

func (c *repairedCluster) requireReported(fault metadata.Fault) {
	require.Len(c, c.faults, 1)
	require.Equal(c, fault, <-c.faults)
}

func afterARepair(t *testing.T, check func(*repairedCluster)) {
	synctest.Test(t, func(t *testing.T) {
		c := &repairedCluster{T: t, image: new(metadata.Image), faults: make(chan metadata.Fault, 8)}
		c.do(metadata.Command{RaiseLevel: &metadata.LevelRaise{Level: metadata.SecondLevel}})
		for id := range int32(2) {
			c.do(metadata.Command{Arrive: &metadata.Arrival{Broker: metadata.Broker{ID: id, Incarnation: "i", Directory: "d"}}})
			c.brokers = append(c.brokers, metadata.BrokerRef{ID: id, Epoch: c.image.Version})
		}
		c.do(metadata.Command{Unfence: &c.brokers[0]})
		c.do(metadata.Command{CreateTopics: []metadata.NewTopic{{Name: "orders", ID: [16]byte{1}, Assignment: [][]int32{{1, 0}}}}})
		c.do(metadata.Command{Unfence: &c.brokers[1]})

		dir, err := datadir.Open(t.TempDir(), 1)
		require.NoError(t, err)
		defer dir.Close()
		c.manager = NewManager(Options{
			NodeID: 1, Dir: dir, Controller: faultTaker{faults: c.faults}, Logger: slog.New(slog.DiscardHandler),
			Dial: func(context.Context, string) (*client.Conn, error) { return nil, errors.New("out of reach") },
		})
		defer c.manager.Close()
		c.tellTheBroker()
		_, err = c.replica().log.Append(batchtest.Plain(t, 0, "x"), 0)
		require.NoError(t, err)

		c.replica().troubled(commitlog.Trouble{Kind: commitlog.Corrupted})
		time.Sleep(2 * repairInterval)
		require.Zero(t, c.replica().log.Bounds().End)
		check(c)
	})
}

func TestAReplicaThatIsAdmittedJustAfterARepairLeavesAgain(t *testing.T) {
	afterARepair(t, func(c *repairedCluster) {
		c.admit()
		c.tellTheBroker()
		c.requireReported(metadata.Short)
	})
}

func TestAReplicaThatIsElectedJustAfterARepairDoesNotLead(t *testing.T) {
	for _, seesItsAdmission := range []bool{true, false} {
		afterARepair(t, func(c *repairedCluster) {
			c.admit()
			if seesItsAdmission {
				c.tellTheBroker()
				c.requireReported(metadata.Short) // which the controller has yet to act on
			}
			c.elect()
			c.tellTheBroker()
			c.requireReported(metadata.Unreadable)
			_, err := c.replica().Leading(AnyEpoch)
			require.ErrorIs(c, err, errNotLeader)

			c.do(metadata.Command{Fence: c.brokers[:1]})
			c.tellTheBroker()
			_, err = c.replica().Leading(AnyEpoch)
			assert.NoError(c, err, "with nobody to take its place, it serves what it has")
		})
	}
}

func TestARepairedReplicaWaitsForAWholeOneThatIsDown(t *testing.T) {
	afterARepair(t, func(c *repairedCluster) {
		c.admit()
		c.do(metadata.Command{AlterConfigs: []metadata.ConfigChange{{
			TopicID: [16]byte{1}, Values: map[string]*string{"min.insync.replicas": new("2")},
		}}})
		c.do(metadata.Command{Fence: c.brokers[:1]})
		require.EqualValues(c, 1, c.state().Leader)
		c.tellTheBroker()
		_, err := c.replica().Leading(AnyEpoch)
		require.ErrorIs(c, err, errNotLeader)

		require.Len(c, c.faults, 1)
		c.do(metadata.Command{Report: &metadata.Reports{
			Broker: c.brokers[1], Logs: []metadata.LogReport{{TopicID: [16]byte{1}, Fault: <-c.faults}},
		}})
		assert.EqualValues(c, metadata.NoLeader, c.state().Leader)
		assert.Equal(c, []int32{0}, c.state().Eligible)
	})
}
