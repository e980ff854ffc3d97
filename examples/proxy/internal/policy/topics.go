package policy

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// This file inspects the APIs that list, create, describe and delete topics.

// metadata is never settled here, because even a refused client needs the list of brokers.
func metadata(g grant, req *kmsg.MetadataRequest, resp *kmsg.MetadataResponse) verdict {
	// A forbidden name must not go upstream, where asking could create it. An id can create nothing,
	// so it is judged by the name that comes back.
	askedIDs := make(map[topicID]bool)
	refusals := takeRefused(&req.Topics, func(t kmsg.MetadataRequestTopic) (kmsg.MetadataResponseTopic, bool) {
		askedIDs[t.TopicID] = true
		return forbiddenMetadata(t.Topic, t.TopicID), orEmpty(t.Topic) != "" && !g.allows(*t.Topic)
	})
	askedNothing := req.Topics != nil && len(req.Topics) == 0

	return verdict{amend: func() {
		g.names.learn(resp.Topics)
		resp.Topics = slices.DeleteFunc(resp.Topics, func(t kmsg.MetadataResponseTopic) bool {
			if name := orEmpty(t.Topic); name == "" || g.allows(name) {
				return askedNothing // which v0 cannot say, so it gets everything
			}
			if t.TopicID != noID && askedIDs[t.TopicID] {
				refusals = append(refusals, forbiddenMetadata(hiddenName(req.Version), t.TopicID))
			}
			return true
		})
		resp.Topics = append(resp.Topics, refusals...)
	}}
}

func forbiddenMetadata(name *string, id topicID) kmsg.MetadataResponseTopic {
	answer := kmsg.NewMetadataResponseTopic()
	answer.Topic, answer.TopicID, answer.ErrorCode = name, id, forbidden
	return answer
}

func hiddenName(metadataVersion int16) *string {
	if metadataVersion < 12 { // not yet nullable
		return new("")
	}
	return nil
}

func orEmpty(name *string) string {
	if name == nil {
		return ""
	}
	return *name
}

func createTopics(g grant, req *kmsg.CreateTopicsRequest, resp *kmsg.CreateTopicsResponse) verdict {
	return divide(&req.Topics, &resp.Topics, func(t kmsg.CreateTopicsRequestTopic) (kmsg.CreateTopicsResponseTopic, bool) {
		answer := kmsg.NewCreateTopicsResponseTopic()
		answer.Topic, answer.ErrorCode = t.Topic, forbidden
		return answer, !g.allows(t.Topic)
	})
}

func createPartitions(g grant, req *kmsg.CreatePartitionsRequest, resp *kmsg.CreatePartitionsResponse) verdict {
	return divide(&req.Topics, &resp.Topics, func(t kmsg.CreatePartitionsRequestTopic) (kmsg.CreatePartitionsResponseTopic, bool) {
		return kmsg.CreatePartitionsResponseTopic{Topic: t.Topic, ErrorCode: forbidden}, !g.allows(t.Topic)
	})
}

func deleteTopics(g grant, req *kmsg.DeleteTopicsRequest, resp *kmsg.DeleteTopicsResponse) verdict {
	if req.Version < 6 {
		return divide(&req.TopicNames, &resp.Topics, func(name string) (kmsg.DeleteTopicsResponseTopic, bool) {
			return kmsg.DeleteTopicsResponseTopic{Topic: &name, ErrorCode: forbidden}, !g.allows(name)
		})
	}
	return divide(&req.Topics, &resp.Topics, func(t kmsg.DeleteTopicsRequestTopic) (kmsg.DeleteTopicsResponseTopic, bool) {
		code := g.refusal(orEmpty(t.Topic), t.TopicID)
		if orEmpty(t.Topic) != "" && !g.allows(*t.Topic) { // given both, a broker might go by either
			code = forbidden
		}
		return kmsg.DeleteTopicsResponseTopic{Topic: t.Topic, TopicID: t.TopicID, ErrorCode: code}, code != 0
	})
}

// describeConfigs lets only topics be described. A broker's settings are no principal's business.
func describeConfigs(g grant, req *kmsg.DescribeConfigsRequest, resp *kmsg.DescribeConfigsResponse) verdict {
	return divide(&req.Resources, &resp.Resources, func(r kmsg.DescribeConfigsRequestResource) (kmsg.DescribeConfigsResponseResource, bool) {
		code := kerr.ClusterAuthorizationFailed.Code
		if r.ResourceType == kmsg.ConfigResourceTypeTopic {
			code = g.refusal(r.ResourceName, noID)
		}
		return kmsg.DescribeConfigsResponseResource{ResourceType: r.ResourceType, ResourceName: r.ResourceName, ErrorCode: code}, code != 0
	})
}
