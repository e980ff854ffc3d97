package forward

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers/logs"
	"github.com/sluice/sluice/internal/txntest"
	"github.com/sluice/sluice/planes/brokertest"
)

func TestTransactionsPassThroughInEitherProtocol(t *testing.T) {
	t.Parallel()
	for name, protocol := range txntest.Protocols() {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			broker := brokertest.StartWith(t, logs.Options{Nodes: 2})
			broker.CreateTopic("in", 1)
			broker.CreateTopic("out", 2)
			options := []kgo.Opt{protocol, kgo.SeedBrokers(startProxy(t, broker.Bootstrap(), Options{}).addr)}
			txntest.Loop{Name: "copier", From: "in", To: "out", Options: options}.Run(t)
			assert.Equal(t, name == "older", broker.Requests(kmsg.AddPartitionsToTxn) > 0)
		})
	}
}
