package api

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/examples/broker/internal/cluster/metadata"
	"github.com/sluice/sluice/handlers/logs/topicapi"
)

const preferredElection, uncleanElection = 0, 1

// electLeaders holds preferred or unclean elections (KIP-460). With no topics named, it holds them
// for every partition that needs one.
func electLeaders(ctx context.Context, c *call, req *kmsg.ElectLeadersRequest, resp *kmsg.ElectLeadersResponse) error {
	entries := 0
	for _, t := range req.Topics {
		entries += max(1, len(t.Partitions))
	}
	if err := topicapi.CheckEntries(entries); err != nil {
		return err
	}
	if req.ElectionType != preferredElection && req.ElectionType != uncleanElection {
		resp.ErrorCode = kerr.InvalidRequest.Code
		return nil
	}
	ctx, cancel := topicapi.WithTimeout(ctx, req.TimeoutMillis)
	defer cancel()
	image, syncErr := c.sync(ctx)
	asked, unclean := req.Topics, req.ElectionType == uncleanElection
	if resp.ErrorCode, _ = explain(syncErr); asked == nil && syncErr == nil {
		asked = needingElection(image, unclean)
	}

	var (
		pending []metadata.Election
		answers []*kmsg.ElectLeadersResponseTopicPartition
	)
	flush := func() {
		for i, err := range c.commit(ctx, &metadata.Command{Elect: pending}, len(answers)) {
			answers[i].ErrorCode, answers[i].ErrorMessage = explain(err)
		}
		pending, answers = nil, nil
	}
	for _, wanted := range asked {
		var t *metadata.Topic
		err := syncErr
		if err == nil {
			t, err = topicNamed(image, wanted.Topic)
		}
		partitions := make([]kmsg.ElectLeadersResponseTopicPartition, len(wanted.Partitions))
		for i, index := range wanted.Partitions {
			partitions[i].Partition = index
			if partitions[i].ErrorCode, partitions[i].ErrorMessage = explain(err); err == nil {
				answers = append(answers, &partitions[i])
			}
		}
		resp.Topics = append(resp.Topics, kmsg.ElectLeadersResponseTopic{Topic: wanted.Topic, Partitions: partitions})
		if err == nil && len(partitions) > 0 {
			pending = append(pending, metadata.Election{TopicID: t.ID, Partitions: wanted.Partitions, Unclean: unclean})
		}
		if len(answers) >= metadata.MaxElections {
			flush()
		}
	}
	flush()
	return nil
}

func needingElection(image *metadata.Image, unclean bool) (topics []kmsg.ElectLeadersRequestTopic) {
	for _, t := range metadata.SortByName(image.UnsettledTopics()) {
		wanted := kmsg.ElectLeadersRequestTopic{Topic: t.Name}
		for i, p := range t.Partitions {
			if p.NeedsElection(unclean) {
				wanted.Partitions = append(wanted.Partitions, int32(i))
			}
		}
		if wanted.Partitions != nil {
			topics = append(topics, wanted)
		}
	}
	return topics
}
