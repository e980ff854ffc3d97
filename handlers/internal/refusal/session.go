package refusal

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// The epochs of a Fetch that names all its partitions (KIP-227).
const opensSession, sessionless = 0, -1

// IsIncremental reports whether req is a Fetch that reads the partitions of a session, without naming them.
func IsIncremental(req kmsg.Request) bool {
	fetch, ok := req.(*kmsg.FetchRequest)
	return ok && fetch.SessionEpoch != opensSession && fetch.SessionEpoch != sessionless
}

// DeclineSession keeps a full Fetch from opening a session.
func DeclineSession(req kmsg.Request) {
	if fetch, ok := req.(*kmsg.FetchRequest); ok && fetch.SessionEpoch == opensSession {
		fetch.SessionEpoch = sessionless
	}
}

// sessionGuard returns the amendment for an incremental Fetch. If the request or the reply has a refused
// part, the client is told that its session is lost. Its next Fetch is then a full one, which can be split.
func (p Policy) sessionGuard(refused bool) func(kmsg.Response) {
	return func(resp kmsg.Response) {
		fetch := resp.(*kmsg.FetchResponse)
		if refused || p.Judge(requestFor(fetch)) != nil {
			fetch.ErrorCode, fetch.SessionID, fetch.Topics = kerr.FetchSessionIDNotFound.Code, 0, nil
		}
	}
}

// requestFor names what a reply holds.
func requestFor(resp *kmsg.FetchResponse) *kmsg.FetchRequest {
	req := &kmsg.FetchRequest{Version: resp.Version}
	for _, t := range resp.Topics {
		topic := kmsg.FetchRequestTopic{Topic: t.Topic, TopicID: t.TopicID}
		for _, p := range t.Partitions {
			topic.Partitions = append(topic.Partitions, kmsg.FetchRequestTopicPartition{Partition: p.Partition})
		}
		req.Topics = append(req.Topics, topic)
	}
	return req
}
