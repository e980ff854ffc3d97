package replica

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"github.com/sluice/sluice/examples/broker/internal/cluster/metadata"
	"github.com/sluice/sluice/reactor/client"
)

const (
	// fetchVersion is the first in which a follower can ask to hear of a new high watermark (KIP-1166).
	fetchVersion = 18

	// partitionsPerFetcher keeps a request under 8 KiB, which the leader reads from the reserve of
	// its byte budget however much of the rest producers hold.
	partitionsPerFetcher = 120

	partitionFetchBytes = 4 << 20
	fetchBytes          = 10 << 20

	// fetchTimeout is how long a leader may take, beyond the wait that it was asked for.
	fetchTimeout = 10 * time.Second

	minBackoff = 10 * time.Millisecond
	maxBackoff = 500 * time.Millisecond

	// interruptGrace lets a fetch that is about to be answered keep its connection.
	interruptGrace = 20 * time.Millisecond
)

var errInterrupted = errors.New("the fetch was given up, to add partitions to it")

// A fetcher copies some partitions from one leader, over one connection.
type fetcher struct {
	m      *Manager
	leader int32
	stop   context.CancelFunc
	added  signal

	mu        sync.Mutex
	followed  map[*Partition]*followed
	interrupt context.CancelCauseFunc // of the fetch in progress, if it may be given up

	// Only the fetcher's goroutine uses these.
	conn       *client.Conn
	answeredAt time.Time
	asked      []kmsg.FetchRequestTopicPartition // room for a request's
}

// followed is a partition in one leader epoch. Once made, only the fetcher's goroutine uses it.
type followed struct {
	*Partition
	leaderEpoch int32
	asked       kmsg.FetchRequestTopicPartition
	backoff     time.Duration
	retryAt     time.Time
	caughtUpAt  time.Time // when it last had all that the leader had committed
	allowance   int32     // the bytes that a throttle lets this fetch ask for, or 0 if there is none
}

// follow moves a partition to a fetcher for its new leader, if that is another broker. It needs applyMu.
func (m *Manager) follow(p *Partition, state metadata.Partition) {
	m.unfollow(p)
	if state.Leader == noLeader || state.Leader == m.opts.NodeID {
		return
	}
	f := m.fetcherWithRoom(state.Leader)
	p.fetcher = f
	f.mu.Lock()
	defer f.mu.Unlock()
	f.followed[p] = &followed{Partition: p, leaderEpoch: state.LeaderEpoch}
	f.added.raise()
	f.interruptSoon()
}

func (m *Manager) unfollow(p *Partition) {
	if f := p.fetcher; f != nil {
		p.fetcher = nil
		f.mu.Lock()
		defer f.mu.Unlock()
		delete(f.followed, p)
	}
}

// fetcherWithRoom can count without a fetcher's lock, since all who change its map hold applyMu.
func (m *Manager) fetcherWithRoom(leader int32) *fetcher {
	for _, f := range slices.Backward(m.fetchers[leader]) {
		if len(f.followed) < partitionsPerFetcher {
			return f
		}
	}
	ctx, stop := context.WithCancel(m.ctx)
	f := &fetcher{m: m, leader: leader, stop: stop, added: newSignal(), followed: map[*Partition]*followed{}}
	m.fetchers[leader] = append(m.fetchers[leader], f)
	m.background.Go(func() { f.run(ctx) })
	return f
}

func (m *Manager) retireIdleFetchers() {
	for leader, fetchers := range m.fetchers {
		m.fetchers[leader] = slices.DeleteFunc(fetchers, func(f *fetcher) bool {
			if len(f.followed) == 0 {
				f.stop()
			}
			return len(f.followed) == 0
		})
	}
}

func (f *fetcher) run(ctx context.Context) {
	defer f.hangUp()
	var backoff time.Duration
	for ctx.Err() == nil {
		due, wait := f.due()
		if len(due) == 0 {
			pause(ctx, wait, f.added)
			continue
		}
		err := f.exchange(ctx, due, wait)
		if err == nil {
			backoff = 0
			continue
		}
		if f.hangUp(); ctx.Err() == nil && !errors.Is(err, errInterrupted) {
			if backoff == 0 {
				f.m.complain("cannot fetch from a leader; retrying", slog.Int("leader", int(f.leader)), slog.Any("error", err))
			}
			backoff = longer(backoff)
			pause(ctx, backoff, f.added)
		}
	}
}

func longer(backoff time.Duration) time.Duration { return min(max(2*backoff, minBackoff), maxBackoff) }

func (f *fetcher) hangUp() {
	if f.conn != nil {
		f.conn.Close()
		f.conn = nil
	}
}

// due returns the partitions to fetch now, and how long the fetch may wait without holding up the rest.
func (f *fetcher) due() (due []*followed, wait time.Duration) {
	f.mu.Lock()
	select {
	case <-f.added:
	default:
	}
	all := slices.AppendSeq(make([]*followed, 0, len(f.followed)), maps.Values(f.followed))
	f.mu.Unlock()

	// A fetch acknowledges the log, so any sync that is owed comes first.
	var syncs errgroup.Group
	syncs.SetLimit(parallelLogs)
	now := time.Now()
	for _, p := range all {
		if rest := p.health.restingUntil(); rest.After(p.retryAt) {
			p.retryAt = rest
		}
		if !p.retryAt.After(now) && p.needsSync() {
			syncs.Go(func() error {
				if err := p.log.Sync(); err != nil {
					f.putOff(p, err)
				}
				return nil
			})
		}
	}
	_ = syncs.Wait() // each has dealt with its own error

	due, wait = all[:0], f.m.opts.FetchWait
	for _, p := range all {
		if p.retryAt.After(now) {
			wait = min(wait, p.retryAt.Sub(now)+time.Millisecond)
		} else {
			due = append(due, p)
		}
	}
	// The leader fills its reply in request order, so no partition may always come last.
	rand.Shuffle(len(due), func(i, j int) { due[i], due[j] = due[j], due[i] })
	return f.ration(due, wait)
}

func (f *fetcher) request(due []*followed, wait time.Duration) *kmsg.FetchRequest {
	req := kmsg.NewPtrFetchRequest()
	req.Version, req.MinBytes, req.MaxBytes, req.MaxWaitMillis = fetchVersion, 1, fetchBytes, int32(wait.Milliseconds())
	req.ReplicaState.ID, req.ReplicaState.Epoch = f.m.opts.NodeID, f.m.opts.Controller.BrokerEpoch()
	f.asked = slices.Grow(f.asked[:0], len(due))
	for i, p := range due {
		if n := len(req.Topics); n == 0 || req.Topics[n-1].TopicID != p.topicID {
			req.Topics = append(req.Topics, kmsg.FetchRequestTopic{TopicID: p.topicID, Partitions: f.asked[i:i]})
		}
		t := &req.Topics[len(req.Topics)-1]
		p.asked = p.nextFetch(p.leaderEpoch)
		p.asked.PartitionMaxBytes = cmp.Or(p.allowance, p.asked.PartitionMaxBytes)
		t.Partitions = append(t.Partitions, p.asked)
	}
	return req
}

func (f *fetcher) exchange(ctx context.Context, due []*followed, wait time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, f.m.opts.FetchWait+fetchTimeout)
	defer cancel()
	if f.conn == nil {
		leader, ok := f.m.image.Load().Broker(f.leader)
		if !ok {
			return errors.New("it is not registered")
		}
		conn, err := f.m.opts.Dial(ctx, leader.ReplicaAddr)
		if err != nil {
			return err
		}
		f.conn, f.answeredAt = conn, cmp.Or(f.answeredAt, time.Now())
	}
	// A new partition's first acks=all write should not sit out the wait of a fetch that lacks it.
	// But a stream of new partitions must not stop every fetch from finishing.
	if time.Since(f.answeredAt) < 2*f.m.opts.FetchWait {
		var interrupt context.CancelCauseFunc
		ctx, interrupt = context.WithCancelCause(ctx)
		f.interruptWith(interrupt)
		defer f.interruptWith(nil)
	}
	reply, release, err := f.conn.Borrow(ctx, f.request(due, wait))
	if err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	defer release()
	if ctx.Err() != nil { // just too late to stop the reply, but not to close the connection
		f.hangUp()
	}
	resp := reply.(*kmsg.FetchResponse)
	if err := kerr.ErrorForCode(resp.ErrorCode); err != nil {
		return err
	}
	f.answeredAt = time.Now()
	f.distribute(due, resp)
	return nil
}

// interruptWith has cancel called shortly after a partition is added, even if that was since due. Nil undoes it.
func (f *fetcher) interruptWith(cancel context.CancelCauseFunc) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.interrupt = cancel; len(f.added) > 0 {
		f.interruptSoon()
	}
}

// interruptSoon needs mu.
func (f *fetcher) interruptSoon() {
	if cancel := f.interrupt; cancel != nil {
		f.interrupt = nil
		time.AfterFunc(interruptGrace, func() { cancel(errInterrupted) })
	}
}

// distribute hands out the answers, which come in the order asked.
func (f *fetcher) distribute(due []*followed, resp *kmsg.FetchResponse) {
	now := time.Now()
	for _, t := range resp.Topics {
		for i := range t.Partitions {
			answer := &t.Partitions[i]
			if len(due) == 0 || due[0].topicID != t.TopicID || due[0].index != answer.Partition {
				continue
			}
			if due[0].allowance > 0 {
				f.m.fetched.Spend(int64(len(answer.RecordBatches)))
			}
			if err := due[0].absorb(&due[0].asked, answer); err != nil {
				f.putOff(due[0], err)
			} else {
				due[0].backoff = 0
				if answer.HighWatermark >= 0 && due[0].log.Bounds().End >= answer.HighWatermark {
					due[0].caughtUpAt = now
				}
			}
			due = due[1:]
		}
	}
	for _, p := range due {
		f.putOff(p, fmt.Errorf("broker %d left it out of a reply", f.leader))
	}
}

// newsTravelling holds the errors that only mean that one broker has heard from the controller before the other.
var newsTravelling = []error{
	errOvertaken, kerr.NotLeaderForPartition, kerr.FencedLeaderEpoch, kerr.UnknownLeaderEpoch, kerr.UnknownTopicID, kerr.UnknownTopicOrPartition,
}

func (f *fetcher) putOff(p *followed, err error) {
	p.backoff = longer(p.backoff)
	p.retryAt = time.Now().Add(p.backoff)
	if !slices.Contains(newsTravelling, err) {
		f.m.complain("cannot replicate a partition; retrying", slog.String("partition", p.String()), slog.Any("error", err))
	}
}
