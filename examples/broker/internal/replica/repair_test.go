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

// The leader had proposed the replica on the strength of a fetch from before the cut.
func TestAReplicaThatIsAdmittedJustAfterARepairLeavesAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		image := new(metadata.Image)
		do := func(command metadata.Command) { image, _ = image.Apply(image.Version+1, &command) }
		do(metadata.Command{RaiseLevel: &metadata.LevelRaise{Level: metadata.SecondLevel}})
		var brokers []metadata.BrokerRef
		for id := range int32(2) {
			do(metadata.Command{Arrive: &metadata.Arrival{Broker: metadata.Broker{ID: id, Incarnation: "i", Directory: "d"}}})
			brokers = append(brokers, metadata.BrokerRef{ID: id, Epoch: image.Version})
		}
		do(metadata.Command{Unfence: &brokers[0]})
		do(metadata.Command{CreateTopics: []metadata.NewTopic{{Name: "orders", ID: [16]byte{1}, Assignment: [][]int32{{0, 1}}}}})
		do(metadata.Command{Unfence: &brokers[1]})

		dir, err := datadir.Open(t.TempDir(), 1)
		require.NoError(t, err)
		defer dir.Close()
		controller := faultTaker{faults: make(chan metadata.Fault, 8)}
		m := NewManager(Options{
			NodeID: 1, Dir: dir, Controller: controller, Logger: slog.New(slog.DiscardHandler),
			Dial: func(context.Context, string) (*client.Conn, error) { return nil, errors.New("out of reach") },
		})
		defer m.Close()
		require.NoError(t, m.Apply(image))
		p, err := m.Topic("orders").Partition(0)
		require.NoError(t, err)
		_, err = p.log.Append(batchtest.Plain(t, 0, "x"), 0)
		require.NoError(t, err)
		p.mu.Lock()
		p.setHighWatermark(1)
		p.mu.Unlock()

		p.troubled(commitlog.Trouble{Kind: commitlog.Corrupted})
		time.Sleep(2 * repairInterval)
		repaired, err := m.Topic("orders").Partition(0)
		require.NoError(t, err)
		require.Zero(t, repaired.log.Bounds().End)

		do(metadata.Command{AlterISR: &metadata.ISRProposal{Leader: brokers[0], Changes: []metadata.ISRChange{{
			TopicID: [16]byte{1}, ISR: []int32{0, 1}, BrokerEpochs: []int64{brokers[0].Epoch, brokers[1].Epoch},
		}}}})
		require.Len(t, image.Topic("orders").Partitions[0].ISR, 2)
		require.NoError(t, m.Apply(image))
		synctest.Wait()
		require.Len(t, controller.faults, 1)
		assert.Equal(t, metadata.Short, <-controller.faults)
	})
}
