package api

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/examples/broker/internal/metadata"
	"github.com/sluice/sluice/examples/broker/internal/reject"
	"github.com/sluice/sluice/handlers/groups"
)

var errNameAndID = reject.With(kerr.InvalidRequest, "give a topic's name or its id, not both")

// deleteTopics answers once the topics are gone from the metadata. Brokers remove the files in the background.
func deleteTopics(ctx context.Context, c *call, req *kmsg.DeleteTopicsRequest, resp *kmsg.DeleteTopicsResponse) error {
	if err := checkEntries(len(req.Topics) + len(req.TopicNames)); err != nil {
		return err
	}
	for _, name := range req.TopicNames { // before v6
		resp.Topics = append(resp.Topics, kmsg.DeleteTopicsResponseTopic{Topic: &name})
	}
	for _, t := range req.Topics {
		resp.Topics = append(resp.Topics, kmsg.DeleteTopicsResponseTopic{Topic: t.Topic, TopicID: t.TopicID})
	}
	ctx, cancel := waitFor(ctx, req.TimeoutMillis)
	defer cancel()
	errs := change[[16]byte]{
		names: namesOf(resp.Topics, func(t *kmsg.DeleteTopicsResponseTopic) string {
			if t.Topic != nil {
				return *t.Topic
			}
			return "id " + metadata.FormatID(t.TopicID)
		}),
		limit:   maxTopicChanges,
		plan:    func(image *metadata.Image, i int) ([16]byte, error) { return identify(image, &resp.Topics[i]) },
		command: func(ids [][16]byte) *metadata.Command { return &metadata.Command{DeleteTopics: ids} },
	}.make(ctx, c)
	for i, err := range errs {
		answer := &resp.Topics[i]
		if answer.ErrorCode, answer.ErrorMessage = explain(err); err == nil {
			c.Logger.Info("deleted a topic", "topic", *answer.Topic)
		}
	}
	return nil
}

// identify fills in whichever of the name and the id the client left out.
func identify(image *metadata.Image, answer *kmsg.DeleteTopicsResponseTopic) (id [16]byte, err error) {
	var t *metadata.Topic
	switch {
	case answer.Topic == nil:
		t, err = topicWithID(image, answer.TopicID)
	case answer.TopicID == id:
		t, err = topicNamed(image, *answer.Topic)
	default:
		err = errNameAndID
	}
	if err != nil {
		return id, err
	}
	answer.Topic, answer.TopicID = &t.Name, t.ID
	if t.Name == groups.OffsetsTopic {
		return id, errInternalTopic
	}
	return t.ID, nil
}
