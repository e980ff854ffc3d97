package recordapi

import (
	"container/list"
	"math"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/handlers/logs/internal/requests"
)

// The epochs of a full fetch. Any other continues a session.
const (
	openingEpoch     = 0
	sessionlessEpoch = -1
)

// memberBytes is the memory for a partition in a session, with its place in the map and the lists.
const memberBytes = 384

// A session remembers what a client is fetching, so that its requests name only what it has changed,
// and replies only what the server has (KIP-227). A member that is on none of its lists costs a fetch nothing.
type session struct {
	cache    *sessionCache
	id       int32
	owner    owner
	topicIDs bool // it names topics by id

	// These are guarded by cache.mu.
	place   *list.Element // nil once it has left the cache
	usedAt  time.Time
	charged int

	mu        sync.Mutex // held while a fetch looks at it, and not while one waits
	epoch     int32      // of the next request
	closed    bool
	isolation int8 // of the last request
	members   map[partitionKey]*member
	peak      int // of len(members). The map and the lists never shrink, so it is what bytes counts
	bytes     int
	stale     []*member // to be looked up, and their logs compared, when the next request arrives
	due       []*member // to be read, in the order that decides who gets a reply's bytes

	newsMu sync.Mutex // taken last
	news   []*member
}

// An owner is the only one who may use or close a session.
type owner struct {
	principal   handlers.Principal
	brokerID    int32 // these two are zero for a consumer
	brokerEpoch int64
}

// A topicKey has a name or an id.
type topicKey struct {
	name string
	id   [16]byte
}

type partitionKey struct {
	topicKey
	index int32
}

// A member is a partition in a session.
type member struct {
	session *session
	key     partitionKey
	changed atomic.Bool // it is among the session's news
	slot    int         // in watchers, whose lock guards it

	// The rest is guarded by session.mu.
	asked                    kmsg.FetchRequestTopicPartition
	watchers                 *Watchers
	finding                  finding
	toldWatermark, toldStart int64
	isStale, isDue, isGone   bool
}

func nextEpoch(epoch int32) int32 { return epoch%math.MaxInt32 + 1 }

// newSession starts from a full fetch and its reply.
func newSession(who owner, req *kmsg.FetchRequest, resp *kmsg.FetchResponse) *session {
	s := &session{
		owner: who, topicIDs: req.Version >= requests.FirstWithTopicIDs, epoch: nextEpoch(openingEpoch),
		members: map[partitionKey]*member{}, isolation: req.IsolationLevel,
	}
	s.update(req.Topics)
	// Backwards, so that a partition which is named twice is known by its answer and not by the repeat's refusal.
	for _, t := range slices.Backward(resp.Topics) {
		for i := range slices.Backward(t.Partitions) {
			answer := &t.Partitions[i]
			s.members[partitionKey{topicKey{t.Topic, t.TopicID}, answer.Partition}].tell(answer)
		}
	}
	return s
}

// update adds partitions, or replaces what is asked of them.
func (s *session) update(topics []kmsg.FetchRequestTopic) {
	for _, t := range topics {
		topic := topicKey{strings.Clone(t.Topic), t.TopicID} // the request is on loan
		for _, asked := range t.Partitions {
			key := partitionKey{topic, asked.Partition}
			m := s.members[key]
			if m == nil {
				m = &member{session: s, key: key, toldWatermark: -1, toldStart: -1}
				s.members[key] = m
				s.charge(key)
			}
			m.asked = asked
			m.asked.UnknownTags = kmsg.Tags{}
			s.markStale(m)
		}
	}
}

func (s *session) charge(added partitionKey) {
	s.bytes += len(added.name)
	if len(s.members) > s.peak {
		s.peak++
		s.bytes += memberBytes
	}
}

func (s *session) forget(topics []kmsg.FetchRequestForgottenTopic) {
	for _, t := range topics {
		for _, index := range t.Partitions {
			if m := s.members[partitionKey{topicKey{t.Topic, t.TopicID}, index}]; m != nil {
				s.remove(m)
			}
		}
	}
}

// remove leaves the member on the lists, whose readers drop it.
func (s *session) remove(m *member) {
	m.watch(nil)
	m.isGone = true
	delete(s.members, m.key)
	s.bytes -= len(m.key.name)
}

// isolate has every member read again if the client has changed what it may see.
func (s *session) isolate(level int8) {
	if level != s.isolation {
		s.isolation = level
		for _, m := range s.members {
			s.markDue(m)
		}
	}
}

func (s *session) markStale(m *member) {
	if !m.isStale {
		m.isStale = true
		s.stale = append(s.stale, m)
	}
}

func (s *session) markDue(m *member) {
	if !m.isDue {
		m.isDue = true
		s.due = append(s.due, m)
	}
}

// takeNews lists the members that have changed. Any later change is news again.
func (s *session) takeNews() {
	s.newsMu.Lock()
	defer s.newsMu.Unlock()
	for _, m := range s.news {
		m.changed.Store(false)
		s.markStale(m)
		s.markDue(m)
	}
	clear(s.news)
	s.news = s.news[:0]
}

// wake has the session's waiting fetch, if there is one, look again.
func (s *session) wake() { s.cache.waiting.Notify(s) }

// close needs mu.
func (s *session) close() {
	s.cache.remove(s)
	for _, m := range s.members {
		s.remove(m)
	}
	s.closed = true
	s.wake()
}

func (m *member) notify() {
	if m.changed.Load() || m.changed.Swap(true) {
		return
	}
	s := m.session
	s.newsMu.Lock()
	s.news = append(s.news, m)
	s.newsMu.Unlock()
	s.wake()
}

// watch moves the member to other watchers, or to none.
func (m *member) watch(w *Watchers) {
	if w == m.watchers {
		return
	}
	if m.watchers != nil {
		m.watchers.remove(m)
	}
	if w != nil {
		w.add(m)
	}
	m.watchers = w
}

// isFault reports whether the client must do something else before it gets records.
func isFault(answer *kmsg.FetchResponseTopicPartition) bool {
	return answer.ErrorCode != 0 || answer.DivergingEpoch.EndOffset >= 0 || answer.PreferredReadReplica >= 0
}

// isNews reports whether an answer has offsets that the client has not been told. The last stable
// offset moves only with one of the other two.
func (m *member) isNews(answer *kmsg.FetchResponseTopicPartition) bool {
	return answer.HighWatermark != m.toldWatermark || answer.LogStartOffset != m.toldStart
}

func (m *member) tell(answer *kmsg.FetchResponseTopicPartition) {
	m.toldWatermark, m.toldStart = answer.HighWatermark, answer.LogStartOffset
	if isFault(answer) {
		m.toldWatermark = -1 // so that the end of the fault is news
	}
}
