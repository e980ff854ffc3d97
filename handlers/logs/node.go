package logs

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/handlers/acl"
	"github.com/sluice/sluice/handlers/groups"
	"github.com/sluice/sluice/handlers/logs/internal/reject"
	"github.com/sluice/sluice/handlers/logs/recordapi"
	"github.com/sluice/sluice/handlers/logs/topicapi"
)

// A node is an endpoint as one of its brokers. It is a [recordapi.Backend].
type node struct {
	e  *Endpoint
	id int32
}

// coordinatorNode is the one that clients are sent to for every group and transactional id.
const coordinatorNode = 0

func (n node) records() recordapi.Options {
	return recordapi.Options{
		Backend: n, Explain: n.e.explain, Remote: !n.e.writer.instant, FetchSessions: n.e.opts.FetchSessions,
		Transactions: coordination{n.e}, InitTransactional: n.e.transactions.InitTransactional,
	}
}

func (n node) routes() []handlers.Route {
	routes := append(recordapi.Routes(n.records()), n.e.transactions.Routes()...)
	for _, api := range topicapi.APIs() {
		routes = append(routes, handlers.Decoded(api, n.answerAboutTopics))
	}
	routes = append(routes, handlers.Typed(0, 6, n.findCoordinator))
	routes = append(routes, n.e.accounts.routes()...)
	return append(routes, n.e.groups.Routes()...)
}

func (n node) topics(from arrival) *topicapi.Server {
	return &topicapi.Server{
		Cluster: &view{node: n, from: from}, NodeID: n.id, Logger: n.e.opts.Logger,
		AutoCreateTopics: !n.e.opts.NoAutoCreate, ModuloPlacement: true,
	}
}

func (n node) answerAboutTopics(ctx context.Context, c *handlers.Call) error {
	server, req, resp := n.topics(arrivalOf(c)), c.Request(), c.Response()
	server.Rights = acl.RightsOf(c)
	if req.Key() != int16(kmsg.Metadata) {
		c.Keep() // the catalog holds on to replica assignments
	}
	return c.Reserve(ctx, server.ReplyBytes(req), func(ctx context.Context) error {
		return handlers.Go(ctx, c, func(ctx context.Context) (struct{}, error) {
			return struct{}{}, server.Answer(ctx, req, resp)
		}, nil)
	})
}

func (n node) findCoordinator(_ context.Context, c *handlers.Call,
	req *kmsg.FindCoordinatorRequest, resp *kmsg.FindCoordinatorResponse,
) error {
	software, _ := c.Conn().Software()
	at, err := arrivalOf(c).locate(coordinatorNode, n.e.opts.Advertised)
	locate := func(string) (groups.Node, error) {
		return groups.Node{ID: at.NodeID, Host: at.Host, Port: at.Port}, err
	}
	return groups.Find(req, resp, software, locate, locate)
}

func (n node) Topic(name string) (recordapi.Topic, error) {
	if t := n.e.catalog.named(name); t != nil {
		return nodeTopic{t, n.id}, nil
	}
	return nil, reject.ErrUnknownTopic
}

func (n node) TopicByID(id [16]byte) (recordapi.Topic, error) {
	if t := n.e.catalog.withID(id); t != nil {
		return nodeTopic{t, n.id}, nil
	}
	return nil, reject.ErrUnknownTopicID
}

func (n node) Await(ctx context.Context, c *handlers.Call, replicas []recordapi.Partition,
	timeout time.Duration, try recordapi.Attempt,
) error {
	partitions := make([]*partition, len(replicas))
	for i, r := range replicas {
		partitions[i] = r.(*replica).partition
	}
	return n.e.waiting.Await(ctx, c, partitions, timeout, try)
}

func (n node) AwaitProducerID(_ context.Context, _ *handlers.Call, answer func(id int64, ok bool)) error {
	answer(coordination{n.e}.NewProducerID())
	return nil
}

type nodeTopic struct {
	topic *topic
	node  int32
}

func (t nodeTopic) Name() string { return t.topic.Name }

func (nodeTopic) Internal() bool { return false }

func (t nodeTopic) Partition(index int32) (recordapi.Partition, error) {
	p, err := t.topic.partition(index)
	if err != nil {
		return nil, err
	}
	if t.node == anyNode {
		return &replica{p, anyNode}, nil
	}
	return &p.replicas[t.node], nil
}
