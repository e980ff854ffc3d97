package group

import (
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// firstWithGroupNotFound is the version of OffsetCommit from which a missing group has its own error.
const firstWithGroupNotFound = 9

func (s *Shard) checkCommitter(now time.Time, req *kmsg.OffsetCommitRequest) *kerr.Error {
	g := s.groups[req.Group]
	switch {
	case len(req.Group) > maxNameBytes:
		return kerr.InvalidGroupID
	case req.Generation < 0 && (g == nil || g.isEmpty()): // a tool, or a consumer that assigns itself
		return nil
	case g == nil && req.Version >= firstWithGroupNotFound:
		return kerr.GroupIDNotFound
	case g == nil:
		return kerr.IllegalGeneration
	case g.consumer != nil:
		return g.consumer.CheckCommitter(req)
	}
	m, err := g.findCurrent(req.MemberID, req.InstanceID, req.Generation)
	if err != nil {
		return err
	}
	if g.state == completing {
		return kerr.RebalanceInProgress
	}
	m.heard(now)
	return nil
}

// CheckFetcher says why a group's offsets may not be fetched. Only a consumer group asks who wants them.
func (s *Shard) CheckFetcher(asked kmsg.OffsetFetchRequestGroup) *kerr.Error {
	if c := s.consumerOf(asked.Group); c != nil {
		return c.CheckFetcher(asked.MemberID, asked.MemberEpoch)
	}
	return nil
}
