package groups

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/handlers/groups/internal/group"
	"github.com/sluice/sluice/handlers/logs/recordapi"
)

// Versions of TxnOffsetCommit.
const (
	firstWithAbortable    = 4
	firstThatAddsOffsets  = 5 // KIP-890: no AddOffsetsToTxn comes before it
	firstTxnWithTopicIDs  = 6 // KIP-1319, which also brought OffsetCommit's errors for members
	plainCommitWithoutIDs = firstWithTopicIDs - 1
)

// MarkOffsets commits or drops the offsets that a transaction has in one shard, and returns once that is safe. It is
// for [recordapi.Transactions].
func (c *Coordinator) MarkOffsets(ctx context.Context, index int32, m recordapi.Marker) error {
	s := c.shards.At(index)
	if s == nil {
		return kerr.NotLeaderForPartition
	}
	stored, err := s.Run(func(groups *group.Shard, now time.Time) *kerr.Error { return groups.Mark(now, m) })
	if err == nil {
		err = stored.Wait(ctx)
	}
	switch err {
	case nil:
		return nil
	case kerr.NotCoordinator, kerr.CoordinatorLoadInProgress, kerr.CoordinatorNotAvailable:
		return kerr.NotLeaderForPartition
	}
	return err
}

// commitInTransaction works on the form of a plain commit, so that both have the same rules.
func (c *Coordinator) commitInTransaction(
	ctx context.Context, call *handlers.Call, req *kmsg.TxnOffsetCommitRequest, resp *kmsg.TxnOffsetCommitResponse,
) error {
	plain := asPlainCommit(req)
	answers, err := c.blankAnswers(plain)
	if err != nil {
		return err
	}
	return handlers.Go(ctx, call, func(ctx context.Context) (struct{}, error) {
		ctx, cancel := context.WithTimeout(ctx, c.opts.CommitTimeout)
		defer cancel()
		again, refusal := c.verifyAndCommit(ctx, req, plain, answers)
		if again {
			_, refusal = c.verifyAndCommit(ctx, req, plain, answers)
		}
		code := transactionalCode(req.Version, refusal)
		for _, t := range answers {
			topic := kmsg.TxnOffsetCommitResponseTopic{Topic: t.Topic, TopicID: t.TopicID}
			for _, p := range t.Partitions {
				topic.Partitions = append(topic.Partitions, kmsg.TxnOffsetCommitResponseTopicPartition{
					Partition: p.Partition, ErrorCode: cmp.Or(p.ErrorCode, code),
				})
			}
			resp.Topics = append(resp.Topics, topic)
		}
		return struct{}{}, nil
	}, nil)
}

// verifyAndCommit reports again if a marker came between its two steps. That is most often the last transaction's.
func (c *Coordinator) verifyAndCommit(ctx context.Context, req *kmsg.TxnOffsetCommitRequest,
	plain *kmsg.OffsetCommitRequest, answers []kmsg.OffsetCommitResponseTopic,
) (again bool, _ *kerr.Error) {
	if !slices.ContainsFunc(answers, hasUnrefused) { // there is nothing to open a transaction for
		return false, nil
	}
	var marks int
	var ended int64
	before, err := c.withGroup(req.Group, func(groups *group.Shard, _ time.Time) *kerr.Error {
		marks, ended = groups.Marks(req.ProducerID), groups.Ended(req.ProducerID, req.ProducerEpoch)
		return nil
	})
	if err != nil {
		return false, err
	}
	if refusals := c.opts.Verify(ctx, recordapi.Verification{
		TransactionalID: req.TransactionalID, ProducerID: req.ProducerID, ProducerEpoch: req.ProducerEpoch,
		Partitions: []recordapi.TopicPartition{{Topic: OffsetsTopic, Partition: before.Shard.Index}},
		Add:        req.Version >= firstThatAddsOffsets, Ended: ended,
	}); refusals != nil && refusals[0] != nil {
		return false, unverified(refusals[0])
	}
	stored, err := before.Shard.Run(func(groups *group.Shard, now time.Time) *kerr.Error {
		return groups.CommitInTransaction(now, req.ProducerID, req.ProducerEpoch, marks, plain, answers)
	})
	if err == kerr.ConcurrentTransactions && req.Version < firstThatAddsOffsets {
		return false, kerr.InvalidTxnState // AddOffsetsToTxn waited for the last one's marker, so this was its own
	}
	if err != nil {
		return err == kerr.ConcurrentTransactions, err
	}
	return false, stored.Wait(ctx)
}

func hasUnrefused(t kmsg.OffsetCommitResponseTopic) bool {
	return slices.ContainsFunc(t.Partitions, func(p kmsg.OffsetCommitResponseTopicPartition) bool { return p.ErrorCode == 0 })
}

// unverified turns the answer of a transaction's coordinator into one that a client expects of its group's.
func unverified(cause error) *kerr.Error {
	code, _ := errors.AsType[*kerr.Error](cause)
	switch {
	case code == kerr.ProducerFenced:
		return kerr.InvalidProducerEpoch
	case code == nil, code.Retriable, code == kerr.ConcurrentTransactions:
		return kerr.CoordinatorLoadInProgress // on which every client simply tries again
	}
	return code
}

func transactionalCode(version int16, err *kerr.Error) int16 {
	switch {
	case err == nil:
		return 0
	case err == kerr.ConcurrentTransactions:
		return kerr.CoordinatorLoadInProgress.Code
	case err == kerr.TransactionAbortable && version < firstWithAbortable:
		return kerr.InvalidTxnState.Code
	case (err == kerr.GroupIDNotFound || err == kerr.StaleMemberEpoch) && version < firstTxnWithTopicIDs:
		return kerr.IllegalGeneration.Code
	}
	return err.Code
}

func asPlainCommit(req *kmsg.TxnOffsetCommitRequest) *kmsg.OffsetCommitRequest {
	plain := &kmsg.OffsetCommitRequest{
		Version: plainCommitWithoutIDs, Group: req.Group,
		Generation: req.Generation, MemberID: req.MemberID, InstanceID: req.InstanceID,
	}
	if req.Version >= firstTxnWithTopicIDs {
		plain.Version = firstWithTopicIDs
	}
	for _, t := range req.Topics {
		topic := kmsg.OffsetCommitRequestTopic{Topic: t.Topic, TopicID: t.TopicID}
		for _, p := range t.Partitions {
			topic.Partitions = append(topic.Partitions, kmsg.OffsetCommitRequestTopicPartition{
				Partition: p.Partition, Offset: p.Offset, LeaderEpoch: p.LeaderEpoch, Metadata: p.Metadata,
			})
		}
		plain.Topics = append(plain.Topics, topic)
	}
	return plain
}
