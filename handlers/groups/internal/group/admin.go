package group

import (
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers/journal"
)

// List returns every group, in no particular order.
func (s *Shard) List() []kmsg.ListGroupsResponseGroup {
	listed := make([]kmsg.ListGroupsResponseGroup, 0, len(s.groups))
	for _, g := range s.groups {
		entry := kmsg.ListGroupsResponseGroup{
			Group: g.id, ProtocolType: g.protocolType, GroupState: g.state.String(), GroupType: "classic",
		}
		if g.consumer != nil {
			entry.GroupState, entry.GroupType = g.consumer.State(), "consumer"
		}
		listed = append(listed, entry)
	}
	return listed
}

// Describe fills in the classic group that answer names. As in Kafka, only a stable group shows its
// protocol and subscriptions.
func (s *Shard) Describe(answer *kmsg.DescribeGroupsResponseGroup) (found bool) {
	g := s.groups[answer.Group]
	if g == nil || g.consumer != nil {
		answer.State = "Dead"
		return false
	}
	answer.State, answer.ProtocolType = g.state.String(), g.protocolType
	if g.state == stable {
		answer.Protocol = g.protocol
	}
	for _, m := range g.members {
		described := kmsg.DescribeGroupsResponseGroupMember{
			MemberID: m.id, InstanceID: m.instanceID, ClientID: m.client.ID, ClientHost: m.client.Host,
			MemberAssignment: m.assignment,
		}
		if g.state == stable {
			described.ProtocolMetadata, _ = m.metadata(g.protocol)
		}
		answer.Members = append(answer.Members, described)
	}
	return true
}

// Delete removes an empty group and its offsets.
func (s *Shard) Delete(id string) *kerr.Error {
	g := s.groups[id]
	switch {
	case g == nil:
		return kerr.GroupIDNotFound
	case !g.isEmpty():
		return kerr.NonEmptyGroup
	}
	if err := s.erasePending(id, slices.Collect(maps.Keys(s.pending[id]))); err != nil {
		return err
	}
	if err := s.eraseOffsets(g, g.sortedPartitions()); err != nil {
		return err
	}
	tombstones := []journal.Record{{Key: groupKey(id)}}
	if g.consumer != nil {
		tombstones = append(g.consumer.Tombstones(), tombstones...)
	}
	if err := s.store(tombstones); err != nil {
		return err
	}
	s.forget(g)
	return nil
}
