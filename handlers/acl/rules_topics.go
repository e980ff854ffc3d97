package acl

import (
	"cmp"
	"errors"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func metadata(r review, req *kmsg.MetadataRequest) error {
	wantsAll := req.Topics == nil
	refused, unnamed := r.takeHiddenTopics(req)
	if r.isRaw() && refused != nil {
		return r.refuse(kerr.TopicAuthorizationFailed)
	}
	mayNotCreate := func(t kmsg.MetadataRequestTopic) bool { return t.Topic != nil && !MayCreate(r.rights, *t.Topic) }
	restrains := req.AllowAutoTopicCreation && !r.MetadataAsks && slices.ContainsFunc(req.Topics, mayNotCreate)
	if restrains {
		req.AllowAutoTopicCreation = false
	}
	if r.isRaw() && !wantsAll && !restrains && len(unnamed) == 0 {
		return nil
	}
	wantsNone := !wantsAll && len(req.Topics) == 0 // which version 0 takes for all
	return amend(r, func(resp *kmsg.MetadataResponse) {
		shown := make([]kmsg.MetadataResponseTopic, 0, len(resp.Topics)) // the handler may keep its list
		for _, t := range resp.Topics {
			switch {
			case wantsNone:
			case t.Topic == nil || t.ErrorCode == kerr.UnknownTopicID.Code || r.may(describe, Topic(*t.Topic)):
				if t.Topic != nil && t.ErrorCode == kerr.TopicAuthorizationFailed.Code && r.MetadataAsks {
					r.denials.note(r.call, create, Topic(*t.Topic))
				}
				shown = append(shown, t)
			case unnamed[t.TopicID]:
				shown = append(shown, r.hiddenTopic(kmsg.MetadataRequestTopic{TopicID: t.TopicID}))
			}
		}
		resp.Topics = slices.Concat(shown, refused)
	})
}

// takeHiddenTopics removes from a request the topics that may not be described, and answers them. Ids that
// have no name yet stay, and are judged by the name in the reply, since Metadata is how a proxy learns names.
func (r review) takeHiddenTopics(req *kmsg.MetadataRequest) (
	refused []kmsg.MetadataResponseTopic, unnamed map[[16]byte]bool,
) {
	unnamed = map[[16]byte]bool{}
	req.Topics = slices.DeleteFunc(req.Topics, func(t kmsg.MetadataRequestTopic) bool {
		hasID := t.TopicID != [16]byte{}
		hidden := t.Topic != nil && (*t.Topic != "" || !hasID) && r.decide(describe, Topic(*t.Topic)) != nil
		if hasID && !hidden {
			name, known := r.Names(t.TopicID)
			if !known {
				unnamed[t.TopicID] = true
			}
			hidden = known && r.decide(describe, Topic(name)) != nil
		}
		if hidden {
			refused = append(refused, r.hiddenTopic(t))
		}
		return hidden
	})
	return refused, unnamed
}

// hiddenTopic says no more of a topic than the client did.
func (r review) hiddenTopic(asked kmsg.MetadataRequestTopic) kmsg.MetadataResponseTopic {
	const firstWithNullNames = 12
	answer := kmsg.NewMetadataResponseTopic()
	answer.Topic, answer.TopicID, answer.ErrorCode = asked.Topic, asked.TopicID, kerr.TopicAuthorizationFailed.Code
	if answer.Topic == nil && r.call.Version() < firstWithNullNames {
		answer.Topic = new("")
	}
	return answer
}

func describeTopicPartitions(r review, req *kmsg.DescribeTopicPartitionsRequest) error {
	if len(req.Topics) > 0 {
		return r.needOnTopics(describe)
	}
	if r.isRaw() {
		return r.errRaw()
	}
	r.call.BeforeReply(func() error {
		resp := r.call.Response().(*kmsg.DescribeTopicPartitionsResponse)
		if next := resp.NextCursor; next != nil && !r.may(describe, Topic(next.Topic)) {
			return errors.New("DescribeTopicPartitions would go on from a hidden topic; its handler must ask acl.RightsOf")
		}
		resp.Topics = only(resp.Topics, func(t *kmsg.DescribeTopicPartitionsResponseTopic) bool {
			return t.Topic != nil && r.may(describe, Topic(*t.Topic))
		})
		return nil
	})
	return nil
}

func createTopics(r review, req *kmsg.CreateTopicsRequest) error {
	if !r.may(create, Cluster()) {
		if err := r.needOnTopics(create); err != nil {
			return err
		}
	}
	const firstWithConfigs = 5 // KIP-525
	hidesConfigs := func(t kmsg.CreateTopicsRequestTopic) bool { return !r.may(describeConfigs, Topic(t.Topic)) }
	if req.Version < firstWithConfigs || !slices.ContainsFunc(req.Topics, hidesConfigs) {
		return nil
	}
	return amend(r, func(resp *kmsg.CreateTopicsResponse) {
		for i := range resp.Topics {
			if t := &resp.Topics[i]; t.ErrorCode == 0 && !r.may(describeConfigs, Topic(t.Topic)) {
				t.ConfigErrorCode = kerr.TopicAuthorizationFailed.Code
				t.NumPartitions, t.ReplicationFactor, t.Configs = -1, -1, []kmsg.CreateTopicsResponseTopicConfig{}
			}
		}
	})
}

func deleteTopics(r review) error {
	if r.may(remove, Cluster()) {
		return nil
	}
	return r.refuseTopics(func(topic string) *kerr.Error {
		if code := r.decide(remove, Topic(topic)); code != nil {
			return code
		}
		return r.decide(describe, Topic(topic))
	})
}

func describeSettings(r review, req *kmsg.DescribeConfigsRequest) error {
	return refuseEntries(r, &req.Resources, func(asked *kmsg.DescribeConfigsRequestResource) *kerr.Error {
		return r.decide(describeConfigs, ownerOfSettings(asked.ResourceType, asked.ResourceName))
	})
}

func replaceSettings(r review, req *kmsg.AlterConfigsRequest) error {
	return refuseEntries(r, &req.Resources, func(asked *kmsg.AlterConfigsRequestResource) *kerr.Error {
		return r.decide(alterConfigs, ownerOfSettings(asked.ResourceType, asked.ResourceName))
	})
}

func alterSettings(r review, req *kmsg.IncrementalAlterConfigsRequest) error {
	return refuseEntries(r, &req.Resources, func(asked *kmsg.IncrementalAlterConfigsRequestResource) *kerr.Error {
		return r.decide(alterConfigs, ownerOfSettings(asked.ResourceType, asked.ResourceName))
	})
}

func ownerOfSettings(kind kmsg.ConfigResourceType, name string) Resource {
	switch kind {
	case kmsg.ConfigResourceTypeTopic:
		return Topic(name)
	case kmsg.ConfigResourceTypeGroupConfig:
		return Group(name)
	default:
		return Cluster()
	}
}

// describeCluster lists the brokers to anyone, and the controllers only to those who may alter the cluster.
func describeCluster(r review, req *kmsg.DescribeClusterRequest) error {
	const controllers = 2 // KIP-919
	if req.EndpointType != controllers || r.may(alter, Cluster()) {
		return nil
	}
	return amend(r, func(resp *kmsg.DescribeClusterResponse) {
		if resp.ErrorCode == 0 { // a server that has only brokers says so to anyone
			code := cmp.Or(r.decide(alter, Cluster()), kerr.ClusterAuthorizationFailed)
			resp.ErrorCode, resp.Brokers, resp.ControllerID = code.Code, nil, -1
		}
	})
}

func describeLogDirs(r review) error {
	err := r.needAtTop(describe, Cluster())
	if resp, ok := r.call.Response().(*kmsg.DescribeLogDirsResponse); ok && err != nil {
		resp.Dirs = nil // before version 3 that is all the refusal that Kafka gives
	}
	return err
}

// only filters a copy of a reply's list, which the handler may have kept.
func only[E any](entries []E, shown func(*E) bool) []E {
	kept := make([]E, 0, len(entries))
	for i := range entries {
		if shown(&entries[i]) {
			kept = append(kept, entries[i])
		}
	}
	return kept
}
