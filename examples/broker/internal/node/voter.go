package node

import (
	"time"

	"github.com/sluice/sluice/examples/broker/internal/cluster/controller"
	"github.com/sluice/sluice/examples/broker/internal/cluster/quorum"
	"github.com/sluice/sluice/examples/broker/internal/cluster/rpc"
	"github.com/sluice/sluice/planes/settings"
)

func (n *node) voterOptions(s *settings.Settings, network *rpc.Network) controller.Options {
	o := controller.Options{
		Options: quorum.Options{
			NodeID: n.id, Voters: voters(s), Dir: n.dir.MetadataPath(), Network: network, Logger: n.logger,
			ElectionTimeout: millis(s, electionName), SnapshotEntries: uint64(number(s, snapshotName)),
			FoundingWait: millis(s, foundingWaitName), NeverFound: !enabled(s, foundingName),
			Joined: n.dir.ClusterID() != "",
		},
		HeartbeatInterval: millis(s, heartbeatName), SessionTimeout: millis(s, sessionName), UncleanByDefault: enabled(s, uncleanName),
		Balancing: n.balancing(s), KeepTopics: !enabled(s, deleteTopicsName),
	}
	if !o.Joined { // or a cluster that had lost its metadata would be founded again, and pass for the same
		o.ClusterID = s.Get(clusterIDName)
	}
	if enabled(s, rebalanceName) {
		o.RebalanceInterval = time.Duration(number(s, rebalanceIntervalName)) * time.Second
	}
	return o
}
