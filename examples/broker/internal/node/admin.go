package node

import (
	"github.com/sluice/sluice/examples/broker/internal/api"
	"github.com/sluice/sluice/planes/settings"
)

func (n *node) adminConfig(s *settings.Settings) api.Config {
	return api.Config{
		NodeID: n.id, IsBroker: n.replicas != nil, Rack: s.Get(rackName), Member: n.member, Logger: n.logger,
		ControlListener:   n.peers.Load().control.listener,
		DefaultPartitions: number(s, partitionsName), DefaultReplicationFactor: number(s, replicasName),
		AutoCreateTopics: enabled(s, autoCreateName), ModuloPlacement: s.Get(placementName) == "modulo", OffsetsTopic: offsetsTopic(s),
		TransactionsTopic: transactionsTopic(s),

		ReservedUser: n.reservedUser, Quotas: &n.quotas.live, ConsumerGroups: n.liveConsumerLimits(s),
		Authorizes: authorizes(s),
		Advertised: func(listener string) (string, int32) { return n.settings.Load().Advertised(listener) },
		Settings:   n.inForce.Load, KeepTopics: !enabled(s, deleteTopicsName),
	}
}
