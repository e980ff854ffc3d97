package replica

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/reactor/client"
)

const (
	// fetchVersion is the first in which a follower can ask to hear of a new high watermark (KIP-1166).
	fetchVersion = 18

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

// A fetcher copies some partitions from one leader, over one connection and in one session.
type fetcher struct {
	m      *Manager
	leader int32
	stop   context.CancelFunc
	added  signal

	mu        sync.Mutex
	followed  map[*followed]struct{}
	touched   []*followed             // added, dropped or rested since the last round
	interrupt context.CancelCauseFunc // of the fetch in progress, if it may be given up

	// Only the fetcher's goroutine uses these.
	conn       *client.Conn
	answeredAt time.Time
	session    fetchSession
	agenda     []*followed                       // all that the next round looks at
	throttled  *followed                         // whose turn it is
	asked      []kmsg.FetchRequestTopicPartition // room for a request's
}

func (f *fetcher) run(ctx context.Context) {
	defer f.hangUp()
	var backoff time.Duration
	for ctx.Err() == nil {
		r := f.plan()
		if len(f.session.held) == 0 {
			f.session.epoch = 0
			pause(ctx, r.wait, f.added)
			continue
		}
		err := f.exchange(ctx, r)
		if err == nil {
			backoff = 0
			continue
		}
		f.hangUp()
		if errors.Is(err, errInterrupted) && f.session.epoch != 0 {
			// The leader will send again whatever was in the reply. If it has not seen the request, it ends the session.
			f.session.answered(f.session.id)
			continue
		}
		f.session.epoch = 0
		if ctx.Err() == nil && !errors.Is(err, errInterrupted) {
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

func (f *fetcher) exchange(ctx context.Context, r round) error {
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
	reply, release, err := f.conn.Borrow(ctx, f.request(r))
	if err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	defer release()
	if ctx.Err() != nil { // just too late to stop the reply, but not to close the connection
		f.hangUp()
	}
	resp := reply.(*kmsg.FetchResponse)
	err = kerr.ErrorForCode(resp.ErrorCode)
	sessionIsLost := errors.Is(err, kerr.FetchSessionIDNotFound) || errors.Is(err, kerr.InvalidFetchSessionEpoch)
	if sessionIsLost && f.session.epoch != 0 {
		f.session.epoch = 0
		return nil
	}
	if err != nil {
		return err
	}
	f.answeredAt = time.Now()
	f.session.answered(resp.SessionID)
	f.distribute(resp)
	return nil
}

// interruptWith has cancel called shortly after a partition is added, even if that was since plan. Nil undoes it.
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

func (f *fetcher) distribute(resp *kmsg.FetchResponse) {
	now := time.Now()
	for _, t := range resp.Topics {
		for i := range t.Partitions {
			if p := f.session.held[partitionID{t.TopicID, t.Partitions[i].Partition}]; p != nil {
				f.deliver(p, &t.Partitions[i], now)
			}
		}
	}
}

func (f *fetcher) deliver(p *followed, answer *kmsg.FetchResponseTopicPartition, now time.Time) {
	f.review(p)
	if p.allowance > 0 && len(answer.RecordBatches) > 0 {
		f.m.fetched.Spend(int64(len(answer.RecordBatches)))
		f.endTurn(p)
	}
	if err := p.absorb(&p.asked, answer); err != nil {
		f.putOff(p, err)
		return
	}
	p.backoff = 0
	if answer.HighWatermark >= 0 && p.log.Bounds().End >= answer.HighWatermark {
		p.caughtUpAt = now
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
