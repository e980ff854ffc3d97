package node

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/examples/broker/internal/cluster/metadata"
	"github.com/sluice/sluice/examples/broker/internal/vitals"
)

// newVitals watches the node until ctx ends. Call it before join.
func (n *node) newVitals(ctx context.Context) *vitals.Vitals {
	s := n.settings.Load()
	parts := vitals.Node{
		ID: n.id, Version: Version(), Dir: n.dir, Member: n.member, Voter: n.voter,
		MinISR: int(number(s, minISRName)), ElectionTimeout: millis(s, electionName),
		Broker: func(b metadata.Broker) kmsg.Requestor {
			return oneOff{&n.peers.Load().replication, b.ReplicaAddr}
		},
	}
	if n.replicas != nil {
		parts.Replicas, parts.Groups, parts.Transactions = n.replicas, n.groups, n.transactions.Coordinator
	}
	return vitals.New(ctx, parts)
}
