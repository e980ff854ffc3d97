package brokertest_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers/logs"
	"github.com/sluice/sluice/internal/txntest"
	"github.com/sluice/sluice/planes/brokertest"
)

func TestTransactionsAreExactWhileLeadersMoveAndRepliesAreLost(t *testing.T) {
	t.Parallel()
	for name, protocol := range txntest.Protocols() {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			broker := brokertest.StartWith(t, logs.Options{Nodes: 3})
			broker.CreateTopic("in", 2)
			broker.CreateTopic("out", 3)
			broker.DropReply(kmsg.EndTxn, 3)
			broker.DropReply(kmsg.TxnOffsetCommit, 3)
			txntest.Loop{
				Name: "copier", From: "in", To: "out", Options: []kgo.Opt{protocol, kgo.SeedBrokers(broker.Bootstrap())},
				Disturb: func(n int) { broker.MoveLeader("out", int32(n%3), int32(n%2)) },
			}.Run(t)
			assert.Equal(t, name == "older", broker.Requests(kmsg.AddPartitionsToTxn) > 0)
		})
	}
}
