package differ

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/bench/internal/target"
)

// cleanUp asks one server what the sequence left there, and removes it. Transactional ids cannot be deleted,
// so they are left to expire, with no transaction open.
func (s *sequence) cleanUp(l *link) {
	for _, p := range s.producers {
		if p.id >= 0 {
			tidy(s, l, &kmsg.InitProducerIDRequest{TransactionalID: &p.name, TransactionTimeoutMillis: patient, ProducerID: -1, ProducerEpoch: -1})
		}
	}
	for _, group := range s.groupNames() {
		s.removeGroup(l, group)
	}
	s.removeAccounts(l)

	metadata := tidy(s, l, &kmsg.MetadataRequest{})
	keepOwn(s, &metadata.Topics)
	req := &kmsg.DeleteTopicsRequest{TimeoutMillis: patient}
	for _, t := range metadata.Topics {
		req.TopicNames = append(req.TopicNames, *t.Topic)
		req.Topics = append(req.Topics, kmsg.DeleteTopicsRequestTopic{Topic: t.Topic})
	}
	s.requireGone("topics", tidy(s, l, req), kerr.UnknownTopicOrPartition)
}

// tidy does nothing if the API is not shared, for then there is nothing that it could remove.
func tidy[R kmsg.Response](s *sequence, l *link, req target.Request[R]) R {
	if !s.offers(kmsg.Key(req.Key())) {
		return req.ResponseKind().(R)
	}
	resp, err := query(s.ctx, l, req)
	s.must(err)
	return resp
}

func (s *sequence) requireGone(what string, resp kmsg.Response, absent *kerr.Error) {
	for _, code := range codes(resp) {
		if code != absent.Code {
			s.must(fmt.Errorf("cannot delete the %s named %s*: %w", what, s.prefix, kerr.ErrorForCode(code)))
		}
	}
}

func (s *sequence) removeGroup(l *link, name string) {
	names := []string{name}
	for _, g := range tidy(s, l, &kmsg.DescribeGroupsRequest{Groups: names}).Groups {
		for _, m := range g.Members {
			leaving := []kmsg.LeaveGroupRequestMember{{MemberID: m.MemberID}}
			tidy(s, l, &kmsg.LeaveGroupRequest{Group: name, MemberID: m.MemberID, Members: leaving})
		}
	}
	for _, g := range tidy(s, l, &kmsg.ConsumerGroupDescribeRequest{Groups: names}).Groups {
		for _, m := range g.Members {
			tidy(s, l, &kmsg.ConsumerGroupHeartbeatRequest{Group: name, MemberID: m.MemberID, MemberEpoch: -1, RebalanceTimeoutMillis: -1})
		}
	}
	s.requireGone("groups", tidy(s, l, &kmsg.DeleteGroupsRequest{Groups: names}), kerr.GroupIDNotFound)
	if name == s.consumers.name {
		tidy(s, l, &kmsg.AlterConfigsRequest{Resources: []kmsg.AlterConfigsRequestResource{{ResourceType: groupResource, ResourceName: name}}})
	}
}

func (s *sequence) removeAccounts(l *link) {
	var filters []kmsg.DeleteACLsRequestFilter
	for _, user := range s.users() {
		filters = append(filters, kmsg.DeleteACLsRequestFilter{
			ResourceType: kmsg.ACLResourceTypeAny, ResourcePatternType: kmsg.ACLResourcePatternTypeAny,
			Principal: new("User:" + user), Operation: kmsg.ACLOperationAny, PermissionType: kmsg.ACLPermissionTypeAny,
		})
	}
	s.requireGone("ACLs", tidy(s, l, &kmsg.DeleteACLsRequest{Filters: filters}), kerr.SecurityDisabled)

	users := tidy(s, l, &kmsg.DescribeUserSCRAMCredentialsRequest{}).Results
	keepOwn(s, &users)
	for _, user := range users {
		for _, credential := range user.CredentialInfos {
			deletion := []kmsg.AlterUserSCRAMCredentialsRequestDeletion{{Name: user.User, Mechanism: credential.Mechanism}}
			s.requireGone("users", tidy(s, l, &kmsg.AlterUserSCRAMCredentialsRequest{Deletions: deletion}), kerr.ResourceNotFound)
		}
	}

	quotas := tidy(s, l, &kmsg.DescribeClientQuotasRequest{}).Entries
	keepOwn(s, &quotas)
	for _, quota := range quotas {
		var entry kmsg.AlterClientQuotasRequestEntry
		for _, part := range quota.Entity {
			entry.Entity = append(entry.Entity, quotaEntity{Type: part.Type, Name: part.Name})
		}
		for _, value := range quota.Values {
			entry.Ops = append(entry.Ops, kmsg.AlterClientQuotasRequestEntryOp{Key: value.Key, Remove: true})
		}
		req := &kmsg.AlterClientQuotasRequest{Entries: []kmsg.AlterClientQuotasRequestEntry{entry}}
		s.requireGone("quotas", tidy(s, l, req), kerr.ResourceNotFound)
	}
}
