package groups

import (
	"cmp"
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/handlers/groups/internal/group"
)

const (
	firstFetchWithGroupError = 2
	firstBatchedFetch        = 8
	firstWithTopicIDs        = 10
)

// nameTopic fills in the name of a topic that a request gave by id.
func (c *Coordinator) nameTopic(version int16, id [16]byte, name *string) (errorCode int16) {
	if version < firstWithTopicIDs {
		return 0
	}
	found, known := c.opts.Topics.NameOf(id)
	if !known {
		return kerr.UnknownTopicID.Code
	}
	*name = found
	return 0
}

// blankAnswers names a commit's topics, and returns an answer for each partition. As in Kafka, one that does not
// exist is refused for that, whatever the group would say.
func (c *Coordinator) blankAnswers(req *kmsg.OffsetCommitRequest) (answers []kmsg.OffsetCommitResponseTopic, _ error) {
	entries := countEntries(req.Topics, func(t *kmsg.OffsetCommitRequestTopic) int { return len(t.Partitions) })
	if err := checkEntries(entries); err != nil {
		return nil, err
	}
	for i, t := range req.Topics {
		answer := kmsg.OffsetCommitResponseTopic{Topic: t.Topic, TopicID: t.TopicID}
		code := c.nameTopic(req.Version, t.TopicID, &req.Topics[i].Topic)
		_, partitions := c.opts.Topics.Named(req.Topics[i].Topic)
		for _, p := range t.Partitions {
			blank := kmsg.OffsetCommitResponseTopicPartition{Partition: p.Partition, ErrorCode: code}
			if code == 0 && (p.Partition < 0 || int(p.Partition) >= partitions) {
				blank.ErrorCode = kerr.UnknownTopicOrPartition.Code
			}
			answer.Partitions = append(answer.Partitions, blank)
		}
		answers = append(answers, answer)
	}
	return answers, nil
}

func (c *Coordinator) commit(
	ctx context.Context, call *handlers.Call, req *kmsg.OffsetCommitRequest, resp *kmsg.OffsetCommitResponse,
) (tooLarge error) {
	if resp.Topics, tooLarge = c.blankAnswers(req); tooLarge != nil {
		return tooLarge
	}
	stored, err := c.withGroup(req.Group, func(groups *group.Shard, now time.Time) *kerr.Error {
		return groups.Commit(now, req, resp.Topics)
	})
	return c.reply(ctx, call, outcome{Barrier: stored, Err: err, Refuse: func(err *kerr.Error) {
		for _, t := range resp.Topics {
			for i, p := range t.Partitions {
				t.Partitions[i].ErrorCode = cmp.Or(p.ErrorCode, err.Code)
			}
		}
	}})
}

// fetch works on the batched form (KIP-709), and converts older requests to it.
func (c *Coordinator) fetch(
	ctx context.Context, call *handlers.Call, req *kmsg.OffsetFetchRequest, resp *kmsg.OffsetFetchResponse,
) error {
	asked := distinct(req.Groups, func(g kmsg.OffsetFetchRequestGroup) string { return g.Group })
	if req.Version < firstBatchedFetch {
		asked = []kmsg.OffsetFetchRequestGroup{batched(req)}
		call.BeforeReply(func() error {
			unbatch(resp, asked[0])
			return nil
		})
	}
	if err := checkEntries(countEntries(asked, func(g *kmsg.OffsetFetchRequestGroup) int {
		return countEntries(g.Topics, func(t *kmsg.OffsetFetchRequestGroupTopic) int { return len(t.Partitions) })
	})); err != nil {
		return err
	}
	resp.Groups = make([]kmsg.OffsetFetchResponseGroup, len(asked))
	outcomes := make([]outcome, len(asked))
	for i, g := range asked {
		outcomes[i] = c.fetchGroup(req, g, &resp.Groups[i])
	}
	return c.reply(ctx, call, outcomes...)
}

func (c *Coordinator) fetchGroup(
	req *kmsg.OffsetFetchRequest, asked kmsg.OffsetFetchRequestGroup, answer *kmsg.OffsetFetchResponseGroup,
) outcome {
	answer.Group = asked.Group
	codes := make([]int16, len(asked.Topics))
	for i, t := range asked.Topics {
		codes[i] = c.nameTopic(req.Version, t.TopicID, &asked.Topics[i].Topic)
	}
	read, err := c.withGroup(asked.Group, func(groups *group.Shard, _ time.Time) *kerr.Error {
		if err := groups.CheckFetcher(asked); err != nil {
			return err
		}
		answer.Topics = groups.Fetch(asked.Group, asked.Topics)
		for i, code := range codes {
			for j := range answer.Topics[i].Partitions {
				answer.Topics[i].Partitions[j].ErrorCode = code
			}
		}
		if req.RequireStable {
			groups.RefuseUnstable(asked.Group, answer.Topics)
		}
		return nil
	})
	return outcome{Barrier: read, Err: err, Refuse: func(err *kerr.Error) {
		answer.ErrorCode, answer.Topics = err.Code, nil
	}}
}

func batched(req *kmsg.OffsetFetchRequest) kmsg.OffsetFetchRequestGroup {
	asked := kmsg.OffsetFetchRequestGroup{Group: req.Group, MemberEpoch: -1}
	if req.Topics != nil || req.Version < firstFetchWithGroupError { // which also brought null, for all topics
		asked.Topics = make([]kmsg.OffsetFetchRequestGroupTopic, len(req.Topics))
	}
	for i, t := range req.Topics {
		asked.Topics[i] = kmsg.OffsetFetchRequestGroupTopic{Topic: t.Topic, Partitions: t.Partitions}
	}
	return asked
}

func unbatch(resp *kmsg.OffsetFetchResponse, asked kmsg.OffsetFetchRequestGroup) {
	answer := resp.Groups[0]
	resp.ErrorCode = answer.ErrorCode
	for _, t := range answer.Topics {
		topic := kmsg.OffsetFetchResponseTopic{Topic: t.Topic}
		for _, p := range t.Partitions {
			topic.Partitions = append(topic.Partitions, kmsg.OffsetFetchResponseTopicPartition(p))
		}
		resp.Topics = append(resp.Topics, topic)
	}
	if answer.ErrorCode == 0 || resp.Version >= firstFetchWithGroupError {
		return
	}
	for _, t := range asked.Topics {
		topic := kmsg.OffsetFetchResponseTopic{Topic: t.Topic}
		for _, p := range t.Partitions {
			topic.Partitions = append(topic.Partitions, kmsg.OffsetFetchResponseTopicPartition{
				Partition: p, Offset: -1, Metadata: new(""), ErrorCode: answer.ErrorCode,
			})
		}
		resp.Topics = append(resp.Topics, topic)
	}
}

func (c *Coordinator) deleteOffsets(
	ctx context.Context, call *handlers.Call, req *kmsg.OffsetDeleteRequest, resp *kmsg.OffsetDeleteResponse,
) error {
	entries := countEntries(req.Topics, func(t *kmsg.OffsetDeleteRequestTopic) int { return len(t.Partitions) })
	if err := checkEntries(entries); err != nil {
		return err
	}
	stored, err := c.withNamedGroup(req.Group, func(groups *group.Shard, _ time.Time) (err *kerr.Error) {
		resp.Topics, err = groups.DeleteOffsets(req)
		return err
	})
	return c.reply(ctx, call, outcome{
		Barrier: stored, Err: err, Refuse: func(err *kerr.Error) { resp.ErrorCode, resp.Topics = err.Code, nil },
	})
}
