package node

import (
	"context"

	"github.com/sluice/sluice/examples/broker/internal/api/recordapi"
	"github.com/sluice/sluice/examples/broker/internal/replica"
	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/planes/settings"
	"github.com/sluice/sluice/reactor/client"
)

func (n *node) newReplicas(s *settings.Settings) *replica.Manager {
	return replica.NewManager(replica.Options{
		NodeID: n.id, Dir: n.dir, Defaults: n.inForce.Load().TopicDefaults, Controller: n.member, Logger: n.logger,
		Dial:   n.dialBroker,
		MaxLag: millis(s, maxLagName), FetchWait: millis(s, fetchWaitName),
		RackAware:      s.Get(selectorName) == rackAwareSelector,
		RetentionCheck: millis(s, retentionCheckName), CleanerBackoff: millis(s, cleanerBackoffName), OpenSegments: openSegments(s),
		ProducerExpiration: millis(s, producerExpiryName), CleanerRate: n.byteRate(cleanerRateName),

		ScrubRate: int(number(s, scrubRateName)), Aside: asideLimits(s), AcceptOlder: enabled(s, acceptOlderName),
	})
}

func (n *node) dialBroker(ctx context.Context, addr string) (*client.Conn, error) {
	return n.peers.Load().replication.Dial(ctx, addr)
}

func (n *node) recordRoutes(s *settings.Settings) []handlers.Route {
	isBroker := func(c *handlers.Conn) bool { return n.peers.Load().replication.admits(c) }
	return recordapi.Routes(n.replicas, n.transactions, isBroker, int(number(s, sessionSlotsName)), n.logger)
}
