package node

import (
	"context"
	"time"

	"github.com/sluice/sluice/examples/broker/internal/cluster/controller"
	"github.com/sluice/sluice/examples/broker/internal/cluster/quorum"
	"github.com/sluice/sluice/examples/broker/internal/cluster/rpc"
	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/planes/settings"
	"github.com/sluice/sluice/reactor/client"
)

func (n *node) network() *rpc.Network {
	return &rpc.Network{
		ClusterID: n.clusterID,
		Directory: n.dir.UUID(),
		Level:     n.dir,
		IsNode:    func(c *handlers.Conn) bool { return n.peers.Load().control.admits(c) },
		Dial: func(ctx context.Context, addr string) (*client.Conn, error) {
			return n.peers.Load().control.Dial(ctx, addr)
		},
	}
}

func (n *node) quorumOptions(s *settings.Settings, network *rpc.Network) quorum.Options {
	return quorum.Options{
		NodeID: n.id, Dir: n.dir.MetadataPath(), Network: network, Logger: n.logger,
		Voters: n.leads.given, Known: n.leads.known, Seeds: n.leads.seeds, Addr: n.controlAddr,
		ElectionTimeout: millis(s, electionName), SnapshotEntries: uint64(number(s, snapshotName)),
		FoundingWait: millis(s, foundingWaitName), NeverFound: !enabled(s, foundingName),
		Joined: n.dir.ClusterID() != "", Fail: func(err error) { n.member.Fail(err) },
	}
}

func (n *node) voterOptions(s *settings.Settings, network *rpc.Network) controller.Options {
	o := controller.Options{
		Options:           n.quorumOptions(s, network),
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
