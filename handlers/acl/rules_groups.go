package acl

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func findCoordinator(r review, req *kmsg.FindCoordinatorRequest) error {
	const (
		group, transaction, share = 0, 1, 2
		firstWithManyKeys         = 4
	)
	var resource func(key string) Resource
	switch req.CoordinatorType {
	case group:
		resource = Group
	case transaction:
		resource = TransactionalID
	case share:
		return r.need(clusterAction, Cluster())
	default:
		return r.refuse(kerr.InvalidRequest)
	}
	if req.Version < firstWithManyKeys {
		return r.need(describe, resource(req.CoordinatorKey))
	}
	return r.needOnEach(describe, resource, &req.CoordinatorKeys)
}

func consumerGroupHeartbeat(r review, req *kmsg.ConsumerGroupHeartbeatRequest) error {
	if err := r.need(read, Group(req.Group)); err != nil {
		return err
	}
	for _, topic := range req.SubscribedTopicNames {
		if err := r.need(describe, Topic(topic)); err != nil {
			return err
		}
	}
	return nil
}

func consumerGroupDescribe(r review, req *kmsg.ConsumerGroupDescribeRequest) error {
	if err := r.needOnEach(describe, Group, &req.Groups); err != nil {
		return err
	}
	isHidden := func(t kmsg.AssignmentTopicPartition) bool { return r.decide(describe, Topic(t.Topic)) != nil }
	showsHidden := func(m kmsg.ConsumerGroupDescribeResponseGroupMember) bool {
		return slices.ContainsFunc(m.Assignment.TopicPartitions, isHidden) ||
			slices.ContainsFunc(m.TargetAssignment.TopicPartitions, isHidden)
	}
	return amend(r, func(resp *kmsg.ConsumerGroupDescribeResponse) {
		for i, g := range resp.Groups {
			if slices.ContainsFunc(g.Members, showsHidden) {
				refused := kmsg.NewConsumerGroupDescribeResponseGroup()
				refused.Group, refused.ErrorCode = g.Group, kerr.TopicAuthorizationFailed.Code
				refused.ErrorMessage = new("the group reads a topic that this client may not describe")
				resp.Groups[i] = refused
			}
		}
	})
}

func describeGroups(r review, req *kmsg.DescribeGroupsRequest) error {
	return r.needOnEach(describe, Group, &req.Groups)
}

func deleteGroups(r review, req *kmsg.DeleteGroupsRequest) error {
	return r.needOnEach(remove, Group, &req.Groups)
}

func listGroups(r review) error {
	if r.may(describe, Cluster()) {
		return nil
	}
	return amend(r, func(resp *kmsg.ListGroupsResponse) {
		resp.Groups = only(resp.Groups, func(g *kmsg.ListGroupsResponseGroup) bool {
			return r.may(describe, Group(g.Group))
		})
	})
}

func offsetCommit(r review, req *kmsg.OffsetCommitRequest) error {
	if err := r.need(read, Group(req.Group)); err != nil {
		return err
	}
	return r.needOnTopics(read)
}

func offsetDelete(r review, req *kmsg.OffsetDeleteRequest) error {
	if err := r.needAtTop(remove, Group(req.Group)); err != nil {
		return err
	}
	return r.needOnTopics(read)
}

func offsetFetch(r review, req *kmsg.OffsetFetchRequest) error {
	const firstWithTopCode, firstWithManyGroups = 2, 8
	var err error
	wantsAll := req.Topics == nil
	switch {
	case req.Version < firstWithTopCode:
		err = r.need(describe, Group(req.Group))
	case req.Version < firstWithManyGroups:
		err = r.needAtTop(describe, Group(req.Group))
	default:
		err = refuseEntries(r, &req.Groups, func(g *kmsg.OffsetFetchRequestGroup) *kerr.Error {
			code := r.decide(describe, Group(g.Group))
			if code != nil {
				g.Topics = nil // so that the answer names none
			}
			return code
		})
		wantsAll = slices.ContainsFunc(req.Groups, func(g kmsg.OffsetFetchRequestGroup) bool { return g.Topics == nil })
	}
	switch {
	case err != nil:
		return err
	case wantsAll && r.isRaw():
		return r.errRaw()
	}
	return r.refuseTopics(func(topic string) *kerr.Error {
		if wantsAll && !r.may(describe, Topic(topic)) {
			return kerr.TopicAuthorizationFailed // being left out of a list is not a denial to log
		}
		return r.decide(describe, Topic(topic))
	})
}
