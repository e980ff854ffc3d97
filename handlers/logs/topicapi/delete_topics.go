package topicapi

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers/logs/internal/reject"
	"github.com/sluice/sluice/handlers/logs/topicconfig"
)

var errNameAndID = reject.With(kerr.InvalidRequest, "give a topic's name or its id, not both")

// deleteTopics answers once the topics are gone from the metadata. Their records are removed in the background.
func (s *Server) deleteTopics(ctx context.Context, req *kmsg.DeleteTopicsRequest, resp *kmsg.DeleteTopicsResponse,
) error {
	if err := CheckEntries(len(req.Topics) + len(req.TopicNames)); err != nil {
		return err
	}
	for _, name := range req.TopicNames { // before v6
		resp.Topics = append(resp.Topics, kmsg.DeleteTopicsResponseTopic{Topic: &name})
	}
	for _, t := range req.Topics {
		resp.Topics = append(resp.Topics, kmsg.DeleteTopicsResponseTopic{Topic: t.Topic, TopicID: t.TopicID})
	}
	if s.KeepTopics {
		refuseDeletion(resp)
		return nil
	}
	ctx, cancel := WithTimeout(ctx, req.TimeoutMillis)
	defer cancel()
	errs := change[[16]byte]{
		names: namesOf(resp.Topics, func(t *kmsg.DeleteTopicsResponseTopic) string {
			if t.Topic != nil {
				return *t.Topic
			}
			return "id " + topicconfig.FormatID(t.TopicID)
		}),
		plan:    func(view View, i int) ([16]byte, error) { return identify(view, &resp.Topics[i]) },
		command: func(ids [][16]byte) Changes { return Changes{DeleteTopics: ids} },
	}.make(ctx, s)
	for i, err := range errs {
		answer := &resp.Topics[i]
		if answer.ErrorCode, answer.ErrorMessage = reject.Explain(err); err == nil {
			s.logChange("deleted a topic", "topic", *answer.Topic)
		}
	}
	return nil
}

func refuseDeletion(resp *kmsg.DeleteTopicsResponse) {
	const firstWithOwnCode = 3
	code := kerr.TopicDeletionDisabled
	if resp.Version < firstWithOwnCode {
		code = kerr.InvalidRequest
	}
	refusal := reject.With(code, "delete.topic.enable is false")
	for i := range resp.Topics {
		resp.Topics[i].ErrorCode, resp.Topics[i].ErrorMessage = reject.Explain(refusal)
	}
}

// identify fills in whichever of the name and the id the client left out.
func identify(view View, answer *kmsg.DeleteTopicsResponseTopic) (id [16]byte, err error) {
	var t Topic
	switch {
	case answer.Topic == nil:
		t, err = topicWithID(view, answer.TopicID)
	case answer.TopicID == id:
		t, err = topicNamed(view, *answer.Topic)
	default:
		err = errNameAndID
	}
	if err != nil {
		return id, err
	}
	answer.Topic, answer.TopicID = &t.Name, t.ID
	if t.Internal {
		return id, errInternalTopic
	}
	return t.ID, nil
}
