package recordapi

import (
	"context"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/handlers/logs/internal/requests"
)

// maxFollowerAnswers caps the partitions in an incremental reply to a follower. Its next request names
// each of them, and must stay small enough to be read however much of the byte budget producers hold.
const maxFollowerAnswers = 100

// An incrementalFetch continues a session. Its plan's reads are the partitions that the reply would hold.
type incrementalFetch struct {
	*fetchPlan
	session *session
	epoch   int32     // the session's, for as long as this is its latest fetch
	told    []*member // one for each read
}

func (f *fetchPlan) serveIncremental(ctx context.Context, c *handlers.Call,
	req *kmsg.FetchRequest, resp *kmsg.FetchResponse,
) error {
	s := f.sessions.find(req.SessionID, f.owner)
	if s == nil {
		resp.ErrorCode = kerr.FetchSessionIDNotFound.Code
		return nil
	}
	inc := &incrementalFetch{fetchPlan: f, session: s, epoch: nextEpoch(req.SessionEpoch)}
	if !inc.begin(req, resp) {
		return nil
	}
	if f.follower != nil {
		f.follower.wake = func(Partition) { s.wake() }
	}
	return f.sessions.waiting.Await(ctx, c, []*session{s}, f.wait(req), func(ctx context.Context, last bool) (bool, error) {
		if !inc.attempt(resp, last) {
			return false, nil
		}
		return true, f.send(ctx, c)
	})
}

// begin applies a request to its session. It reports false if resp is then complete.
func (f *incrementalFetch) begin(req *kmsg.FetchRequest, resp *kmsg.FetchResponse) bool {
	s := f.session
	s.mu.Lock()
	defer s.mu.Unlock()
	if resp.ErrorCode = f.check(req.SessionEpoch); resp.ErrorCode != 0 {
		return false
	}
	s.update(req.Topics)
	s.forget(req.ForgottenTopics)
	s.isolate(req.IsolationLevel)
	if len(s.members) == 0 {
		s.close()
		return false
	}
	if !s.cache.renew(s, time.Now()) {
		s.close()
		resp.ErrorCode = kerr.FetchSessionIDNotFound.Code
		return false
	}
	s.epoch = f.epoch
	s.wake() // an earlier fetch may still be waiting, on a connection that its client has given up

	s.takeNews()
	s.stale = slices.DeleteFunc(s.stale, func(m *member) bool {
		m.isStale = !m.isGone && !f.refresh(m)
		return !m.isStale
	})
	return true
}

// check returns the error code for a fetch that expects the session to be at an epoch.
func (f *incrementalFetch) check(epoch int32) int16 {
	switch s := f.session; {
	case s.closed:
		return kerr.FetchSessionIDNotFound.Code
	case s.epoch != epoch:
		return kerr.InvalidFetchSessionEpoch.Code
	case s.topicIDs != (f.version >= requests.FirstWithTopicIDs):
		return kerr.FetchSessionTopicIDError.Code
	}
	return 0
}

// refresh does for a member what a full fetch does on arrival, and reports whether the result will
// hold until the partition changes. It must not be called later, while the fetch waits: a follower
// vouches for the offsets in its session only at the moment of a request.
func (f *incrementalFetch) refresh(m *member) (settled bool) {
	f.session.markDue(m)
	p, err := f.topicFor(f.version, m.key.name, m.key.id).partition(m.key.index)
	if err != nil {
		m.watch(nil)
		m.finding = finding{err: err}
		return false
	}
	if f.follower == nil {
		m.watch(p.Watchers())
	} else {
		m.watch(f.follower.Watchers(p))
	}
	m.finding = f.examine(p, &m.asked)
	return m.finding.readable() && (f.follower == nil || f.follower.InSync(p, f.follower.state.ID))
}

// attempt reports whether the fetch is to be answered now, and if so lays out resp.
func (f *incrementalFetch) attempt(resp *kmsg.FetchResponse, last bool) bool {
	s := f.session
	s.mu.Lock()
	defer s.mu.Unlock()
	if resp.ErrorCode = f.check(f.epoch); resp.ErrorCode != 0 {
		return true
	}
	s.takeNews()
	if !f.readDue() && !last {
		f.release()
		f.reads, f.told = f.reads[:0], f.told[:0]
		return false
	}
	resp.SessionID = s.id
	f.layOut(resp)
	f.requeue()
	return true
}

// readDue reads the members that are due, and keeps the reads that the client should hear of. A
// member stops being due once it has nothing to say.
func (f *incrementalFetch) readDue() (ready bool) {
	s, taken := f.session, f.newTally()
	answer := new(kmsg.FetchResponseTopicPartition)
	s.due = slices.DeleteFunc(s.due, func(m *member) bool {
		if m.isGone {
			return true
		}
		if f.follower != nil && len(f.reads) == maxFollowerAnswers {
			ready = true
			return false
		}
		r, readable := f.prepare(m.finding, &m.asked, answer)
		if readable {
			f.take(&r, &taken)
		}
		if f.worthTelling(m, &r) {
			f.reads, f.told = append(f.reads, r), append(f.told, m)
			answer = new(kmsg.FetchResponseTopicPartition)
			return false
		}
		m.isDue = r.slice.More
		return !m.isDue
	})
	return ready || f.worthSending(taken)
}

func (f *incrementalFetch) worthTelling(m *member, r *partitionRead) bool {
	switch {
	case r.slice.Length > 0 || isFault(r.answer):
		return true
	case r.throttled && r.slice.More:
		return false // it would take up one of a follower's answers in every reply, until its turn came
	}
	return m.isNews(r.answer) || f.follower != nil && r.followerLags()
}

// layOut moves the reads' answers into resp, where each topic is listed once.
func (f *incrementalFetch) layOut(resp *kmsg.FetchResponse) {
	places := map[topicKey]int{}
	for i, m := range f.told {
		place, listed := places[m.key.topicKey]
		if !listed {
			place = len(resp.Topics)
			places[m.key.topicKey] = place
			resp.Topics = append(resp.Topics, kmsg.FetchResponseTopic{Topic: m.key.name, TopicID: m.key.id})
		}
		resp.Topics[place].Partitions = append(resp.Topics[place].Partitions, *f.reads[i].answer)
	}
	next := make([]int, len(resp.Topics))
	for i, m := range f.told {
		place := places[m.key.topicKey]
		f.reads[i].answer = &resp.Topics[place].Partitions[next[place]]
		next[place]++
	}
}

// requeue notes what the reply says. A member that is sent records or a fault goes behind those that
// got neither, and stays due, since the client may well ask for the same again.
func (f *incrementalFetch) requeue() {
	s := f.session
	for i, m := range f.told {
		r := &f.reads[i]
		m.tell(r.answer)
		if isFault(r.answer) {
			s.markStale(m)
		}
		m.isDue = r.slice.Length == 0 && !isFault(r.answer)
	}
	s.due = slices.DeleteFunc(s.due, func(m *member) bool { return !m.isDue })
	for _, m := range f.told {
		s.markDue(m)
	}
}
