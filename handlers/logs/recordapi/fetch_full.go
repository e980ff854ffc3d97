package recordapi

import (
	"cmp"
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers"
)

// A fullFetch names all its partitions, and is answered about all of them. Its plan's reads are in
// request order, which decides who gets maxBytes.
type fullFetch struct {
	*fetchPlan
	partitions []Partition // one for each read
}

// serveFull gives every partition the refusal, if there is one.
func (f *fetchPlan) serveFull(ctx context.Context, c *handlers.Call,
	req *kmsg.FetchRequest, resp *kmsg.FetchResponse, count int, refusal error,
) error {
	if req.SessionID != 0 && refusal == nil {
		f.sessions.end(f.sessions.find(req.SessionID, f.owner))
	}
	f.reads = make([]partitionRead, 0, count)
	full := &fullFetch{fetchPlan: f, partitions: make([]Partition, 0, count)}
	full.layOut(req, resp, refusal)
	try := func(ctx context.Context, last bool) (bool, error) {
		if !full.readAll() && !last {
			f.release()
			return false, nil
		}
		if req.SessionEpoch == openingEpoch && refusal == nil {
			resp.SessionID = full.openSession(req, resp, count)
		}
		return true, f.send(ctx, c)
	}
	if f.follower == nil {
		return f.Backend.Await(ctx, c, full.partitions, f.wait(req), try)
	}
	return f.follower.Await(ctx, c, full.partitions, f.wait(req), try)
}

// layOut shapes resp, counts a follower's progress, and answers the partitions that cannot be read.
func (f *fullFetch) layOut(req *kmsg.FetchRequest, resp *kmsg.FetchResponse, refusal error) {
	seen := make(partitionSet, cap(f.reads))
	resp.Topics = make([]kmsg.FetchResponseTopic, 0, len(req.Topics))
	for _, asked := range req.Topics {
		topic := f.topicFor(req.Version, asked.Topic, asked.TopicID)
		topic.err = cmp.Or(refusal, topic.err)
		answers := make([]kmsg.FetchResponseTopicPartition, len(asked.Partitions))
		for i := range asked.Partitions {
			part := &asked.Partitions[i]
			p, err := seen.add(topic, part.Partition)
			found := finding{err: err}
			if err == nil {
				found = f.examine(p, part)
			}
			if r, readable := f.prepare(found, part, &answers[i]); readable {
				f.reads, f.partitions = append(f.reads, r), append(f.partitions, p)
			}
		}
		resp.Topics = append(resp.Topics,
			kmsg.FetchResponseTopic{Topic: asked.Topic, TopicID: asked.TopicID, Partitions: answers})
	}
}

func (f *fullFetch) readAll() (ready bool) {
	taken := f.newTally()
	for i := range f.reads {
		f.take(&f.reads[i], &taken)
	}
	return f.worthSending(taken) || len(f.reads) == 0
}

// openSession returns the id of a session that goes on from this reply, or 0 if there is no room for one.
func (f *fullFetch) openSession(req *kmsg.FetchRequest, resp *kmsg.FetchResponse, count int) int32 {
	now := time.Now()
	f.sessions.endIdle(now)
	if !f.sessions.hasRoom(count * memberBytes) {
		return 0
	}
	s := newSession(f.owner, req, resp)
	served := map[*kmsg.FetchResponseTopicPartition]bool{}
	for _, r := range f.reads {
		if r.slice.Length > 0 {
			served[r.answer] = true
		}
	}
	for _, t := range resp.Topics { // those that got no records go first next time
		for i := range t.Partitions {
			if answer := &t.Partitions[i]; !served[answer] {
				s.markDue(s.members[partitionKey{topicKey{t.Topic, t.TopicID}, answer.Partition}])
			}
		}
	}
	return f.sessions.add(s, now)
}
