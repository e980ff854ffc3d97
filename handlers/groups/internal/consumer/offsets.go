package consumer

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers/groups/internal/assign"
)

// firstCommitWithEpochs is the version of OffsetCommit whose generation may be a member's epoch.
const firstCommitWithEpochs = 9

// CheckCommitter says why a member may not commit. Its epoch may have risen while the request was
// on its way, so an older one is good for partitions that it has held ever since (KIP-1251).
func (g *Group) CheckCommitter(req *kmsg.OffsetCommitRequest) *kerr.Error {
	m := g.members[req.MemberID]
	switch {
	case m == nil:
		return kerr.UnknownMemberID
	case m.classic == nil && req.Version < firstCommitWithEpochs:
		return kerr.UnsupportedVersion
	case req.Generation == m.epoch:
		return nil
	case req.Generation > m.epoch:
		return m.wrongEpoch()
	}
	for _, t := range req.Topics {
		id, partitions := g.host.Topics.Named(t.Topic)
		for _, p := range t.Partitions {
			if p.Partition < 0 || int(p.Partition) >= partitions {
				continue // it has an error of its own
			}
			since, holds := m.heldSince(assign.Partition{Topic: id, Index: p.Partition})
			if !holds || req.Generation < since {
				return m.wrongEpoch()
			}
		}
	}
	return nil
}

// CheckFetcher says why a member may not fetch offsets. A tool names no member.
func (g *Group) CheckFetcher(memberID *string, epoch int32) *kerr.Error {
	m := g.members[text(memberID)]
	switch {
	case memberID == nil && epoch < 0:
		return nil
	case m == nil:
		return kerr.UnknownMemberID
	case epoch != m.epoch:
		return m.wrongEpoch()
	}
	return nil
}

func (m *member) wrongEpoch() *kerr.Error {
	if m.classic != nil {
		return kerr.IllegalGeneration
	}
	return kerr.StaleMemberEpoch
}
