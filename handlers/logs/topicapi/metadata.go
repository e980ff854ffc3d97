package topicapi

import (
	"cmp"
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers/acl"
	"github.com/sluice/sluice/handlers/logs/internal/reject"
	"github.com/sluice/sluice/handlers/logs/topicconfig"
)

// maxAutoCreations is how many topics one Metadata request may create.
const maxAutoCreations = 16

// Kafka sends this while it is creating a topic, so clients ask again.
var errCreateLater = reject.With(kerr.LeaderNotAvailable, "the topic has not been created yet")

var errMayNotCreate = reject.With(kerr.TopicAuthorizationFailed, "the client may not create this topic")

// describeMetadata lists the brokers and topics, creating missing ones if the client allows it.
func (s *Server) describeMetadata(ctx context.Context, req *kmsg.MetadataRequest, resp *kmsg.MetadataResponse) error {
	if err := CheckEntries(len(req.Topics)); err != nil {
		return err
	}
	creates := s.AutoCreateTopics && req.AllowAutoTopicCreation
	failures := s.createMissing(ctx, req.Topics, creates)
	view := s.Cluster.Current()
	nodes, controller, err := view.Nodes(false)
	if err != nil {
		return err
	}
	for _, n := range nodes {
		resp.Brokers = append(resp.Brokers, kmsg.MetadataResponseBroker{
			NodeID: n.NodeID, Host: n.Host, Port: n.Port, Rack: n.Rack,
		})
	}
	resp.ClusterID, resp.ControllerID = new(view.ClusterID()), controller
	defer s.addOperations(req, resp)
	defer markUnreachable(resp)
	if req.Topics == nil {
		for _, t := range view.Topics() {
			resp.Topics = append(resp.Topics, describeTopic(view, t))
		}
		return nil
	}

	described := map[string]bool{} // repeats would multiply the reply's size
	for _, asked := range req.Topics {
		t, err := lookUp(view, asked)
		if creates && errors.Is(err, reject.ErrUnknownTopic) {
			err = cmp.Or(failures[*asked.Topic], errCreateLater)
		}
		switch {
		case err != nil:
			answer := kmsg.NewMetadataResponseTopic()
			answer.Topic, answer.TopicID = asked.Topic, asked.TopicID
			answer.ErrorCode, _ = reject.Explain(err)
			if answer.Topic == nil && req.Version < 12 { // not yet nullable
				answer.Topic = new("")
			}
			resp.Topics = append(resp.Topics, answer)
		case !described[t.Name]:
			described[t.Name] = true
			resp.Topics = append(resp.Topics, describeTopic(view, t))
		}
	}
	return nil
}

func (s *Server) addOperations(req *kmsg.MetadataRequest, resp *kmsg.MetadataResponse) {
	if req.IncludeClusterAuthorizedOperations {
		resp.AuthorizedOperations = acl.Operations(s.rights(), acl.Cluster())
	}
	if !req.IncludeTopicAuthorizedOperations {
		return
	}
	for i, t := range resp.Topics {
		if t.ErrorCode != kerr.UnknownTopicID.Code && t.ErrorCode != kerr.TopicAuthorizationFailed.Code {
			resp.Topics[i].AuthorizedOperations = acl.Operations(s.rights(), acl.Topic(*t.Topic))
		}
	}
}

// ReplyBytes estimates the memory that answering a request needs, for handlers.Call.Reserve. It does not block.
func (s *Server) ReplyBytes(req kmsg.Request) int {
	const entryBytes = 200
	if configs, ok := req.(*kmsg.DescribeConfigsRequest); ok {
		topics, _ := s.Cluster.Current().Size()
		return settingsBytes * min(len(configs.Resources), topics+1)
	}
	metadata, ok := req.(*kmsg.MetadataRequest)
	if !ok {
		return 0
	}
	view := s.Cluster.Current()
	if metadata.Topics == nil {
		topics, partitions := view.Size()
		return entryBytes * (topics + partitions)
	}
	var partitions int
	for _, asked := range metadata.Topics[:min(len(metadata.Topics), maxEntries)] {
		t, _ := lookUp(view, asked)
		partitions += t.Partitions
	}
	return entryBytes * (len(metadata.Topics) + min(partitions, topicconfig.MaxPartitions))
}

func lookUp(view View, asked kmsg.MetadataRequestTopic) (Topic, error) {
	if asked.Topic == nil || asked.TopicID != [16]byte{} {
		return topicWithID(view, asked.TopicID)
	}
	if err := topicconfig.CheckName(*asked.Topic); err != nil {
		return Topic{}, err
	}
	return topicNamed(view, *asked.Topic)
}

// createMissing creates the topics that the node does not know of, if it may, and returns the reasons
// for any that cannot be.
func (s *Server) createMissing(ctx context.Context, asked []kmsg.MetadataRequestTopic, create bool) map[string]error {
	if !create {
		return nil
	}
	var wanted []kmsg.CreateTopicsRequestTopic
	view, failures := s.Cluster.Current(), map[string]error{}
	for _, a := range asked {
		_, err := lookUp(view, a)
		switch {
		case !errors.Is(err, reject.ErrUnknownTopic) || failures[*a.Topic] != nil:
		case !acl.MayCreate(s.rights(), *a.Topic):
			failures[*a.Topic] = errMayNotCreate
		case len(wanted) < maxAutoCreations:
			failures[*a.Topic] = errCreateLater
			wanted = append(wanted, kmsg.CreateTopicsRequestTopic{
				Topic: *a.Topic, NumPartitions: useDefault, ReplicationFactor: useDefault,
			})
		}
	}
	if wanted == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, readWait)
	defer cancel()
	_, errs := s.create(ctx, wanted, false)
	for i, err := range errs {
		if !errors.Is(err, kerr.RequestTimedOut) && !errors.Is(err, kerr.TopicAlreadyExists) {
			failures[wanted[i].Topic] = err
		}
	}
	return failures
}

func describeTopic(view View, t Topic) kmsg.MetadataResponseTopic {
	answer := kmsg.NewMetadataResponseTopic()
	answer.Topic, answer.TopicID, answer.IsInternal = new(t.Name), t.ID, t.Internal
	answer.Partitions = view.Partitions(t)
	return answer
}
