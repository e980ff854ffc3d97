package api

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/examples/broker/internal/metadata"
	"github.com/sluice/sluice/examples/broker/internal/reject"
	"github.com/sluice/sluice/handlers/groups"
	"github.com/sluice/sluice/handlers/logs/topicconfig"
)

// maxAutoCreations is how many topics one Metadata request may create.
const maxAutoCreations = 16

// Kafka sends this while it is creating a topic, so clients ask again.
var errCreateLater = reject.With(kerr.LeaderNotAvailable, "the topic has not been created yet")

// describeMetadata lists the brokers and topics, creating missing ones if the client allows it.
func describeMetadata(ctx context.Context, c *call, req *kmsg.MetadataRequest, resp *kmsg.MetadataResponse) error {
	if err := checkEntries(len(req.Topics)); err != nil {
		return err
	}
	creates := c.AutoCreateTopics && req.AllowAutoTopicCreation
	failures := c.createMissing(ctx, req.Topics, creates)
	image := c.Member.Image()
	nodes, err := c.reachable(image, false)
	if err != nil {
		return err
	}
	for _, n := range nodes {
		resp.Brokers = append(resp.Brokers, kmsg.MetadataResponseBroker{NodeID: n.NodeID, Host: n.Host, Port: n.Port, Rack: n.Rack})
	}
	resp.ClusterID, resp.ControllerID = &image.ClusterID, c.administrator(nodes)
	if req.Topics == nil {
		for _, t := range image.SortedTopics() {
			resp.Topics = append(resp.Topics, describeTopic(image, t))
		}
		return nil
	}

	described := map[*metadata.Topic]bool{} // repeats would multiply the reply's size
	for _, asked := range req.Topics {
		t, err := lookUp(image, asked)
		if creates && errors.Is(err, errUnknownTopic) {
			if err = failures[*asked.Topic]; err == nil {
				err = errCreateLater
			}
		}
		switch {
		case err != nil:
			answer := kmsg.NewMetadataResponseTopic()
			answer.Topic, answer.TopicID = asked.Topic, asked.TopicID
			answer.ErrorCode, _ = explain(err)
			if answer.Topic == nil && req.Version < 12 { // not yet nullable
				answer.Topic = new("")
			}
			resp.Topics = append(resp.Topics, answer)
		case !described[t]:
			described[t] = true
			resp.Topics = append(resp.Topics, describeTopic(image, t))
		}
	}
	return nil
}

func lookUp(image *metadata.Image, asked kmsg.MetadataRequestTopic) (*metadata.Topic, error) {
	if asked.Topic == nil || asked.TopicID != [16]byte{} {
		return topicWithID(image, asked.TopicID)
	}
	if err := topicconfig.CheckName(*asked.Topic); err != nil {
		return nil, err
	}
	return topicNamed(image, *asked.Topic)
}

// createMissing creates the topics that the node does not know of, if it may, and returns the reasons
// for any that cannot be.
func (c *call) createMissing(ctx context.Context, asked []kmsg.MetadataRequestTopic, create bool) map[string]error {
	if !create {
		return nil
	}
	var wanted []kmsg.CreateTopicsRequestTopic
	image, failures := c.Member.Image(), map[string]error{}
	for _, a := range asked {
		if _, err := lookUp(image, a); errors.Is(err, errUnknownTopic) && failures[*a.Topic] == nil && len(wanted) < maxAutoCreations {
			failures[*a.Topic] = errCreateLater
			wanted = append(wanted, kmsg.CreateTopicsRequestTopic{Topic: *a.Topic, NumPartitions: useDefault, ReplicationFactor: useDefault})
		}
	}
	if wanted == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, readWait)
	defer cancel()
	_, errs := c.create(ctx, wanted, false)
	for i, err := range errs {
		if !errors.Is(err, kerr.RequestTimedOut) && !errors.Is(err, kerr.TopicAlreadyExists) {
			failures[wanted[i].Topic] = err
		}
	}
	return failures
}

func describeTopic(image *metadata.Image, t *metadata.Topic) kmsg.MetadataResponseTopic {
	answer := kmsg.NewMetadataResponseTopic()
	answer.Topic, answer.TopicID, answer.IsInternal = &t.Name, t.ID, t.Name == groups.OffsetsTopic
	answer.Partitions = make([]kmsg.MetadataResponseTopicPartition, len(t.Partitions))
	for i, p := range t.Partitions {
		described := &answer.Partitions[i]
		*described = kmsg.MetadataResponseTopicPartition{
			Partition: int32(i), Leader: p.Leader, LeaderEpoch: p.LeaderEpoch, Replicas: p.Replicas, ISR: p.ISR,
		}
		if p.Leader == metadata.NoLeader {
			described.ErrorCode = kerr.LeaderNotAvailable.Code
		}
		for _, id := range p.Replicas {
			if b, _ := image.Broker(id); b.Fenced {
				described.OfflineReplicas = append(described.OfflineReplicas, id)
			}
		}
	}
	return answer
}
