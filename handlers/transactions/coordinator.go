// Package transactions is Kafka's transaction coordinator, for both the older protocol and KIP-890's. Transactional
// ids are divided among shards, each of which is stored in a [journal.Journal] and led by one node at a time.
//
// In the older protocol a request does not say which transaction it is for. So, as on Kafka, a late EndTxn can end
// the next one. A late TxnOffsetCommit or batch can join it, the batch only if its epoch is current and its sequence
// is unused. A late AddPartitionsToTxn or AddOffsetsToTxn can join it, or begin one that then times out.
//
// Package logs runs a coordinator over any store. Use this package directly in a server that replicates its own logs.
package transactions

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"golang.org/x/time/rate"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/handlers/internal/pattern"
	"github.com/sluice/sluice/handlers/internal/shards"
	"github.com/sluice/sluice/handlers/journal"
	"github.com/sluice/sluice/handlers/transactions/internal/txn"
)

// StateTopic is Kafka's name for the topic whose partitions are the shards' journals. An id's partition is chosen as
// a group's is, by groups.ShardOf.
const StateTopic = "__transaction_state"

const (
	// answerTimeout is how long an answer waits for the journal, or for a producer id.
	answerTimeout = 5 * time.Second

	// idPoll is how often a request that needs a producer id asks again.
	idPoll = 2 * time.Millisecond

	// newestProtocol is the level of transaction.version that has KIP-890.
	newestProtocol = 2
)

// A Coordinator answers for the shards that it leads. It is safe for concurrent use.
type Coordinator struct {
	opts    Options
	shards  *shards.Set[*machine]
	matcher pattern.Matcher

	limitWarnings, markerWarnings rate.Sometimes
}

// New returns a coordinator that leads no shard yet. It fails if an option is out of range.
func New(opts Options) (*Coordinator, error) {
	opts, err := opts.resolved()
	if err != nil {
		return nil, err
	}
	c := &Coordinator{opts: opts, matcher: pattern.NewMatcher()}
	c.limitWarnings.Interval, c.markerWarnings.Interval = 10*time.Second, 10*time.Second
	config := txn.Config{
		MaxTimeout: opts.MaxTimeout, Expiration: opts.Expiration, SweepEvery: opts.ExpirationCheck,
		Budget: &txn.Budget{MaxBytes: opts.MaxBytes}, NewProducerID: opts.Cluster.NewProducerID,
	}
	c.shards = shards.NewSet(shards.Config[*machine]{
		New: func(s *shards.Shard[*machine], now time.Time) *machine {
			m := &machine{c: c, host: s, finishing: map[string]context.Context{}}
			m.Shard = txn.NewShard(config, m, now)
			return m
		},
		Holds: "transactions", Logger: opts.Logger, TooLarge: txn.ErrLimit,
	})
	return c, nil
}

// Routes returns AddPartitionsToTxn, AddOffsetsToTxn, EndTxn, DescribeTransactions and ListTransactions. Package
// recordapi serves InitProducerId, with [Coordinator.InitTransactional], and package groups serves TxnOffsetCommit.
func (c *Coordinator) Routes() []handlers.Route {
	version := handlers.Feature{Name: "transaction.version", MaxLevel: newestProtocol, Level: func() int16 {
		if c.opts.Enabled() {
			return newestProtocol
		}
		return 0
	}}
	return []handlers.Route{
		handlers.Typed(0, 5, offWorkers(c.addPartitions)),
		handlers.Typed(0, 4, offWorkers(c.addOffsets)),
		handlers.Typed(0, 5, offWorkers(c.end)).Features(version),
		handlers.Typed(0, 0, offWorkers(c.describe)),
		handlers.Typed(0, 2, offWorkers(c.list)),
	}
}

func offWorkers[Req, Resp any](answer func(context.Context, Req, Resp) error,
) func(context.Context, *handlers.Call, Req, Resp) error {
	return func(ctx context.Context, call *handlers.Call, req Req, resp Resp) error {
		return handlers.Go(ctx, call, func(ctx context.Context) (struct{}, error) {
			return struct{}{}, answer(ctx, req, resp)
		}, nil)
	}
}

// Lead loads one of shardCount shards from its journal in the background, finishes the transactions that had been
// decided, and answers for its ids. It replaces any journal that the shard had. Every call must give the same
// shardCount. The epoch goes in markers, and must be higher than that of any earlier leader of the shard.
//
// The channel, which need not be read, gets the result of the first attempt to load. After a failure
// the coordinator logs the cause and keeps trying.
func (c *Coordinator) Lead(index int32, shardCount int, epoch int32, j journal.Journal) <-chan error {
	return c.shards.Lead(index, shardCount, epoch, j)
}

// Resign forgets a shard's ids, if it is led here. Their requests get NOT_COORDINATOR, parked ones too.
func (c *Coordinator) Resign(index int32) { c.shards.Resign(index) }

// Close resigns every shard. Once it returns, no journal is in use and no marker is being sent.
func (c *Coordinator) Close() { c.shards.Close() }

// Unfinished counts the transactions that have begun and whose markers are not all written, in the shards that are
// led here. Oldest is when the first of them began, or zero if there is none.
func (c *Coordinator) Unfinished() (count int, oldest time.Time) {
	for _, s := range c.shards.All() {
		_, _ = s.Run(func(m *machine, _ time.Time) *kerr.Error { // one that is loading has none to count
			for began := range m.OpenSince() {
				if count++; oldest.IsZero() || began.Before(oldest) {
					oldest = began
				}
			}
			return nil
		})
	}
	return count, oldest
}

// do runs a request on its id's shard, and returns once the result is safe. While the last transaction's markers are
// being written it waits and runs the request again, which is far quicker than a client's own retry.
func (c *Coordinator) do(ctx context.Context, id string, request func(*machine, time.Time) *kerr.Error) *kerr.Error {
	if id == "" || len(id) > txn.MaxIDBytes {
		return kerr.InvalidRequest
	}
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	for {
		var finishing context.Context
		stored, err := c.shards.With(id, func(m *machine, now time.Time) *kerr.Error {
			err := request(m, now)
			finishing = m.finishing[id]
			return err
		})
		switch {
		case stored.Shard == nil:
			return err
		case err == txn.ErrEnding && finishing.Err() == nil:
			select {
			case <-finishing.Done():
			case <-ctx.Done():
				return err
			}
		case err == txn.ErrNoProducerID && pause(ctx, idPoll):
		default:
			if err == txn.ErrLimit {
				c.warnOfLimit(id)
			}
			if unsafe := stored.Wait(ctx); unsafe != nil { // a refusal too may rest on what a failover could undo
				return unsafe
			}
			return err
		}
	}
}

func (c *Coordinator) warnOfLimit(id string) {
	c.limitWarnings.Do(func() {
		c.opts.Logger.Warn("refused a request: a transaction has too many partitions, or ids have too little memory",
			"transactional_id", clip(id), "max_partitions", txn.MaxPartitions, "max_bytes", c.opts.MaxBytes)
	})
}

func clip(id string) string { return id[:min(len(id), 256)] }

func pause(ctx context.Context, wait time.Duration) (alive bool) {
	select {
	case <-time.After(wait):
		return true
	case <-ctx.Done():
		return false
	}
}
