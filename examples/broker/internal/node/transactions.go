package node

import (
	"context"
	"math"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/examples/broker/internal/api"
	"github.com/sluice/sluice/examples/broker/internal/api/txnstore"
	"github.com/sluice/sluice/examples/broker/internal/cluster/metadata"
	"github.com/sluice/sluice/handlers/logs/recordapi"
	"github.com/sluice/sluice/handlers/logs/topicconfig"
	"github.com/sluice/sluice/handlers/transactions"
	"github.com/sluice/sluice/planes/settings"
)

const (
	txnTimeoutName    = "transaction.max.timeout.ms"
	txnExpiryName     = "transactional.id.expiration.ms"
	txnSweepName      = "transaction.remove.expired.transaction.cleanup.interval.ms"
	txnBudgetName     = "transaction.coordinator.max.bytes"
	txnPartitionsName = "transaction.state.log.num.partitions"
	txnReplicasName   = "transaction.state.log.replication.factor"
	txnMinISRName     = "transaction.state.log.min.isr"
	txnSegmentName    = "transaction.state.log.segment.bytes"
)

func transactionSettings() []settings.Setting {
	return []settings.Setting{{
		Name: txnTimeoutName, Default: "900000", Check: between(1, math.MaxInt32),
		Doc: "The longest that a producer may ask to keep a transaction open.",
	}, {
		Name: txnExpiryName, Default: "604800000", Check: between(1, math.MaxInt32),
		Doc: "How long an unused transactional id is kept.",
	}, {
		Name: txnSweepName, Default: "3600000", Check: between(10, math.MaxInt32),
		Doc: "How often unused transactional ids are looked for.",
	}, {
		Name: txnBudgetName, Default: "268435456", Check: between(1<<10, math.MaxInt32),
		Doc: "The memory that a broker's transactional ids may use.",
	}, {
		Name: txnPartitionsName, Default: "50", Check: between(1, topicconfig.MaxTopicPartitions),
		Doc: "The number of partitions of `__transaction_state`.",
	}, {
		Name: txnReplicasName, Check: between(1, metadata.MaxBrokers), Type: kmsg.ConfigTypeShort,
		Doc: "The replication factor of `__transaction_state`. The default is three, or fewer in a smaller cluster.",
	}, {
		Name: txnMinISRName, Check: between(1, metadata.MaxBrokers), Type: kmsg.ConfigTypeInt,
		Doc: "The `min.insync.replicas` of `__transaction_state`. The default is two, or one with fewer than three replicas.",
	}, {
		Name: txnSegmentName, Default: "104857600", Check: between(1<<20, math.MaxInt32),
		Doc: "The `segment.bytes` of `__transaction_state`.",
	}}
}

func (n *node) newTransactions(s *settings.Settings) (*txnstore.Router, error) {
	return txnstore.New(txnstore.Options{
		NodeID: n.id, Replicas: n.replicas, Groups: n.groups, Logger: n.logger, Dial: n.dialBroker,
		Limits: transactions.Limits{
			MaxTimeout: millis(s, txnTimeoutName), MaxBytes: int64(number(s, txnBudgetName)),
			Expiration: millis(s, txnExpiryName), ExpirationCheck: millis(s, txnSweepName),
		},
	})
}

// verify is for the groups, which are made before the router.
func (n *node) verify(ctx context.Context, v recordapi.Verification) []error {
	return n.transactions.Verify(ctx, v)
}

func transactionsTopic(s *settings.Settings) api.InternalTopic {
	return api.InternalTopic{
		Partitions: number(s, txnPartitionsName), ReplicationFactor: number(s, txnReplicasName),
		MinISR: number(s, txnMinISRName), SegmentBytes: number(s, txnSegmentName),
	}
}
