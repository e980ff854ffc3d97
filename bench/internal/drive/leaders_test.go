package drive

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/bench/internal/target"
	"github.com/sluice/sluice/handlers/logs"
	"github.com/sluice/sluice/planes/brokertest"
)

// openOnTwoNodes has four partitions and two connections, with small batches.
func openOnTwoNodes(t *testing.T, args string) (*brokertest.Broker, *Test) {
	t.Helper()
	broker := brokertest.StartWith(t, logs.Options{Nodes: 2})
	test, err := Open(t.Context(), target.Target{Addr: broker.Bootstrap()}, parse(t, "--partitions=4 --batch-records=10 "+args).Options)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, test.Close()) })
	return broker, test
}

// moveLeader gives a partition to the node that does not lead it.
func moveLeader(broker *brokertest.Broker, test *Test, partition int32) {
	node := int32(0)
	if test.topic.layout.Load().leaders[partition] == broker.Addrs()[0] {
		node = 1
	}
	broker.MoveLeader(test.topic.name, partition, node)
}

// send runs a step of 40 requests, all of which are sent however busy the machine is.
func send(t *testing.T, test *Test) Step {
	t.Helper()
	tally := newTally()
	// The requests are all overdue, and the last call is a tenth of the step away.
	test.play(t.Context(), schedule{start: now() - time.Hour, end: now(), rate: 39.5 / 3600, lanes: len(test.lanes)}, tally)
	return Step{Counts: tally.counts, ErrorsByCause: tally.errors}
}

func stored(broker *brokertest.Broker, test *Test) int64 {
	return int64(len(broker.Values(test.topic.name)))
}

func TestEveryWorkloadFollowsItsLeaders(t *testing.T) {
	t.Parallel()
	for _, workload := range []string{"produce", "end-to-end", "fetch --fetch-bytes=2000"} {
		t.Run(workload, func(t *testing.T) {
			broker, test := openOnTwoNodes(t, "--in-flight=40 -w "+workload)
			filled, written := stored(broker, test), int64(0)
			// The first move splits a connection's partitions, and the second leaves a node with none.
			for _, partition := range []int32{0, 2} {
				moveLeader(broker, test, partition)
				step := send(t, test)
				require.Empty(t, step.ErrorsByCause)
				require.Positive(t, step.Redirected)
				require.EqualValues(t, 40, step.Requests)
				written += step.Records
			}
			if filled > 0 {
				return
			}
			require.Equal(t, written, stored(broker, test))
			before := len(broker.Records(test.topic.name, 2))
			require.Zero(t, send(t, test).Redirected)
			require.Greater(t, len(broker.Records(test.topic.name, 2)), before)
		})
	}
}

func TestARequestThatNeverFindsItsLeaderIsAnError(t *testing.T) {
	t.Parallel()
	broker, test := openOnTwoNodes(t, "-w produce -c 1")
	broker.Fail(kmsg.Produce, brokertest.Every, kerr.NotLeaderForPartition)
	timeout := test.opts.Timeout
	test.opts.Timeout = 300 * time.Millisecond
	step := send(t, test)
	test.opts.Timeout = timeout
	require.Zero(t, step.Requests)
	require.Positive(t, step.Errors)
}

func TestAcksZeroCountsOnlyWhatWasStored(t *testing.T) {
	t.Parallel()
	broker, test := openOnTwoNodes(t, "-w produce --acks=0")
	step, err := test.Run(t.Context(), 0, time.Millisecond, nil)
	require.NoError(t, err)
	require.Empty(t, step.ErrorsByCause)
	require.Positive(t, step.Requests)
	require.Equal(t, step.Unacknowledged, step.Requests)
	require.Equal(t, stored(broker, test), step.Records)

	// The old leader can say so only by hanging up.
	before := stored(broker, test)
	moveLeader(broker, test, 0)
	step = send(t, test)
	require.Positive(t, step.ErrorsByCause[errNotStored.Error()])
	require.Equal(t, step.Unacknowledged, step.Requests+step.ErrorsByCause[errNotStored.Error()])
	require.Equal(t, stored(broker, test)-before, step.Records)

	step = send(t, test)
	require.Empty(t, step.ErrorsByCause)
	require.Equal(t, step.Unacknowledged, step.Requests)
}
