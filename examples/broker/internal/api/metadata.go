package api

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/examples/broker/internal/datadir"
	"github.com/sluice/sluice/examples/broker/internal/reject"
	"github.com/sluice/sluice/examples/broker/internal/topic"
	"github.com/sluice/sluice/handlers"
)

// maxAutoCreations bounds the disk flushes that one Metadata request causes.
const maxAutoCreations = 16

// Kafka sends this while it is creating a topic, so clients ask again.
var errCreateLater = reject.With(kerr.LeaderNotAvailable, "the request has created as many topics as one may")

// metadata describes the broker and its topics, creating missing ones if the client allows it.
func (b *Broker) metadata(_ context.Context, c *handlers.Call, req *kmsg.MetadataRequest, resp *kmsg.MetadataResponse) error {
	if len(req.Topics) > maxEntries {
		return fmt.Errorf("the request names %d topics; the limit is %d", len(req.Topics), maxEntries)
	}
	self, err := b.describeSelf(c)
	if err != nil {
		return err
	}
	resp.Brokers = []kmsg.MetadataResponseBroker{self}
	resp.ClusterID, resp.ControllerID = new(b.Dir.ClusterID()), b.NodeID
	if req.Topics == nil {
		for _, t := range b.Dir.Topics() {
			resp.Topics = append(resp.Topics, b.describeTopic(t))
		}
		return nil
	}

	creationsLeft := maxAutoCreations
	described := map[*datadir.Topic]bool{} // repeats would multiply the reply's size
	for _, asked := range req.Topics {
		var found topicLookup
		if asked.Topic == nil || asked.TopicID != (topic.ID{}) {
			found = b.topicWithID(asked.TopicID)
		} else if found = b.topicNamed(*asked.Topic); found.err != nil {
			found = b.missingTopic(*asked.Topic, b.AutoCreateTopics && req.AllowAutoTopicCreation, &creationsLeft)
		}
		switch {
		case found.err != nil:
			answer := kmsg.NewMetadataResponseTopic()
			answer.Topic, answer.TopicID, answer.ErrorCode = asked.Topic, asked.TopicID, b.errorCode(found.err)
			if answer.Topic == nil && req.Version < 12 { // not yet nullable
				answer.Topic = new("")
			}
			resp.Topics = append(resp.Topics, answer)
		case !described[found.topic]:
			described[found.topic] = true
			resp.Topics = append(resp.Topics, b.describeTopic(found.topic))
		}
	}
	return nil
}

// describeSelf advertises, unless told otherwise, the address that this
// connection arrived at. So each listener names itself, and a wildcard listener
// names an address that this client is known to reach.
func (b *Broker) describeSelf(c *handlers.Call) (kmsg.MetadataResponseBroker, error) {
	addr, err := netip.ParseAddrPort(c.Conn().LocalAddr().String())
	if err != nil {
		return kmsg.MetadataResponseBroker{}, fmt.Errorf("the listener has no address to advertise: %w", err)
	}
	self := kmsg.MetadataResponseBroker{NodeID: b.NodeID, Host: addr.Addr().Unmap().String(), Port: int32(addr.Port())}
	if b.Advertised != nil {
		host, port := b.Advertised(c.Conn().Listener())
		self.Host, self.Port = cmp.Or(host, self.Host), cmp.Or(port, self.Port)
	}
	if b.Rack != "" {
		self.Rack = &b.Rack
	}
	return self, nil
}

func (b *Broker) missingTopic(name string, create bool, creationsLeft *int) topicLookup {
	switch err := topic.ValidateName(name); {
	case err != nil:
		return topicLookup{err: err}
	case !create:
		return topicLookup{err: errUnknownTopic}
	case *creationsLeft == 0:
		return topicLookup{err: errCreateLater}
	}
	*creationsLeft--
	created, err := b.Dir.Create(topic.Spec{Name: name, Partitions: b.DefaultPartitions})
	if errors.Is(err, kerr.TopicAlreadyExists) { // another request got there first
		return b.topicNamed(name)
	}
	return topicLookup{topic: created, err: err}
}

func (b *Broker) describeTopic(t *datadir.Topic) kmsg.MetadataResponseTopic {
	answer := kmsg.NewMetadataResponseTopic()
	answer.Topic, answer.TopicID = &t.Name, t.ID
	answer.Partitions = make([]kmsg.MetadataResponseTopicPartition, t.Partitions)
	replicas := []int32{b.NodeID}
	for i := range t.Partitions {
		answer.Partitions[i] = kmsg.MetadataResponseTopicPartition{
			Partition: i, Leader: b.NodeID, LeaderEpoch: leaderEpoch, Replicas: replicas, ISR: replicas,
		}
	}
	return answer
}
