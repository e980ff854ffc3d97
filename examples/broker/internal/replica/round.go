package replica

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"github.com/sluice/sluice/examples/broker/internal/cluster/beat"
)

// addedPerRound, with the 100 partitions that a leader answers about at once, keeps a request under 8 KiB.
// The leader reads that from the reserve of its byte budget, however much of the rest producers hold.
const addedPerRound = 30

type partitionID struct {
	topicID [16]byte
	index   int32
}

func (p *Partition) id() partitionID { return partitionID{p.topicID, p.index} }

// A fetchSession is what a fetcher believes its leader to remember (KIP-227). Each request acknowledges
// all that it holds, so a partition whose log may have changed must be named again or forgotten.
type fetchSession struct {
	id       int32
	epoch    int32 // 0 for a full fetch, which ends the session that has the id and asks for another
	held     map[partitionID]*followed
	declined bool // the leader made none when last asked, so it needs all the partitions in each request
}

func (s *fetchSession) holds(p *followed) bool { return s.held[p.id()] == p }

// answered goes on to the next request.
func (s *fetchSession) answered(id int32) {
	s.id, s.declined = id, id == 0 && s.epoch == 0
	s.epoch = s.epoch%math.MaxInt32 + 1
	if id == 0 {
		s.epoch = 0
	}
}

// A round is what one fetch changes in the session.
type round struct {
	named     []*followed
	forgotten []partitionID
	wait      time.Duration // for which it may wait without holding up the partitions that are left out
}

// review puts a partition on the agenda of the next round.
func (f *fetcher) review(p *followed) {
	if !p.onAgenda {
		p.onAgenda = true
		f.agenda = append(f.agenda, p)
	}
}

// gather adds to the agenda what has changed, or everything if the fetch is a full one.
func (f *fetcher) gather() {
	f.mu.Lock()
	defer f.mu.Unlock()
	select {
	case <-f.added:
	default:
	}
	for _, p := range f.touched {
		f.review(p)
	}
	f.touched = nil
	if f.session.epoch == 0 {
		f.session.held = map[partitionID]*followed{}
		for p := range f.followed {
			f.review(p)
		}
		// The leader fills its reply in request order, so no partition may always come last.
		rand.Shuffle(len(f.agenda), func(i, j int) { f.agenda[i], f.agenda[j] = f.agenda[j], f.agenda[i] })
	}
}

// plan goes through the agenda. What it leaves out of the session stays there.
func (f *fetcher) plan() round {
	f.gather()
	now, room := time.Now(), addedPerRound
	// A request holds whole milliseconds, and one that was answered just before the beat would need another.
	r := round{wait: beat.Next(now, f.m.opts.FetchWait) + time.Millisecond}
	f.agenda = slices.DeleteFunc(f.agenda, func(p *followed) bool {
		if p.dropped.Load() {
			f.withdraw(&r, p)
			p.onAgenda = false
			return true
		}
		isNew := !f.session.holds(p)
		if isNew && room <= 0 && !f.session.declined {
			r.wait = 0
			return false
		}
		if delay := f.delay(p, now); delay > 0 {
			f.withdraw(&r, p)
			r.wait = min(r.wait, delay)
			return false
		}
		if isNew {
			room--
		}
		r.named, p.onAgenda = append(r.named, p), false
		return true
	})
	f.syncLogs(&r)
	for i, p := range r.named {
		f.session.held[p.id()] = p
		if p.allowance > 0 {
			f.review(p)
			r.named[0], r.named[i] = p, r.named[0] // where it gets a whole batch, however small its allowance
		}
	}
	// A leader forgets last, so a partition that has come back in a new epoch is only named.
	r.forgotten = slices.DeleteFunc(r.forgotten, func(id partitionID) bool { return f.session.held[id] != nil })
	return r
}

func (f *fetcher) withdraw(r *round, p *followed) {
	if f.session.holds(p) {
		delete(f.session.held, p.id())
		r.forgotten = append(r.forgotten, p.id())
	}
	f.endTurn(p)
}

// delay returns how long a partition must stay out of fetches, if at all.
func (f *fetcher) delay(p *followed, now time.Time) time.Duration {
	if rest := p.health.restingUntil(); rest.After(p.retryAt) {
		p.retryAt = rest
	}
	if p.retryAt.After(now) {
		return p.retryAt.Sub(now) + time.Millisecond
	}
	return f.ration(p, now)
}

// syncLogs makes the syncs that are owed before a fetch may acknowledge the logs, and withdraws those that fail.
func (f *fetcher) syncLogs(r *round) {
	began := time.Now()
	var syncs errgroup.Group
	syncs.SetLimit(parallelLogs)
	for _, p := range r.named {
		if p.needsSync() {
			syncs.Go(func() error {
				err := p.log.Sync()
				if err != nil {
					f.putOff(p, err)
				}
				return err
			})
		}
	}
	if syncs.Wait() == nil {
		return
	}
	r.named = slices.DeleteFunc(r.named, func(p *followed) bool {
		failed := p.retryAt.After(began)
		if failed {
			f.withdraw(r, p)
			f.review(p)
			r.wait = min(r.wait, p.backoff)
		}
		return failed
	})
}

func (f *fetcher) request(r round) *kmsg.FetchRequest {
	req := kmsg.NewPtrFetchRequest()
	req.Version, req.MinBytes, req.MaxBytes, req.MaxWaitMillis = fetchVersion, 1, fetchBytes, int32(r.wait.Milliseconds())
	req.ReplicaState.ID, req.ReplicaState.Epoch = f.m.opts.NodeID, f.m.opts.Controller.BrokerEpoch()
	req.SessionID, req.SessionEpoch = f.session.id, f.session.epoch
	f.asked = slices.Grow(f.asked[:0], len(r.named))
	for i, p := range r.named {
		if n := len(req.Topics); n == 0 || req.Topics[n-1].TopicID != p.topicID {
			req.Topics = append(req.Topics, kmsg.FetchRequestTopic{TopicID: p.topicID, Partitions: f.asked[i:i]})
		}
		t := &req.Topics[len(req.Topics)-1]
		p.asked = p.nextFetch(p.leaderEpoch)
		p.asked.PartitionMaxBytes = cmp.Or(p.allowance, p.asked.PartitionMaxBytes)
		t.Partitions = append(t.Partitions, p.asked)
	}
	for _, id := range r.forgotten {
		if n := len(req.ForgottenTopics); n == 0 || req.ForgottenTopics[n-1].TopicID != id.topicID {
			req.ForgottenTopics = append(req.ForgottenTopics, kmsg.FetchRequestForgottenTopic{TopicID: id.topicID})
		}
		t := &req.ForgottenTopics[len(req.ForgottenTopics)-1]
		t.Partitions = append(t.Partitions, id.index)
	}
	return req
}
