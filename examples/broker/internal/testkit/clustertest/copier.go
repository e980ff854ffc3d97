package clustertest

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/examples/broker/internal/testkit/history"
	"github.com/sluice/sluice/protocol/records"
	"github.com/sluice/sluice/reactor/client"
)

const (
	// Some faults outlast the usual timeout. The other is for transactions that are meant to be abandoned.
	usualTimeout, shortTimeout = 2 * time.Second, 250 * time.Millisecond

	mostPerTransaction = 6
)

// An ending is what a copier means to do with a transaction.
type ending string

const (
	commit  ending = "committed"
	abort   ending = "aborted"
	crash   ending = "crashed"   // it asks for a commit, and is replaced without waiting for the answer
	fence   ending = "fenced"    // it is replaced, and goes on as a zombie
	abandon ending = "abandoned" // it falls silent until the transaction has timed out, and goes on as a zombie
)

var script = []ending{commit, abort, commit, fence, commit, crash, commit, abandon, commit, fence, abort, commit, crash}

// A copier is a consume-transform-produce loop. It copies partition 0 of the workload's topic, and spreads the copies
// over the partitions of another.
type copier struct {
	*copying
	*seeker
	dialect
	index  int
	random *rand.Rand

	holder   *transactor // nil when a new one must take over
	position int64
	// slowness multiplies the timeouts. It rises with each failure, or a slow machine would finish nothing.
	slowness time.Duration
	zombie   func(context.Context) // if set, acts in the middle of the next transaction

	observed history.Copier // guarded by the workload's mu
}

func (c *copier) group() string { return "group of " + c.name }

func (c *copier) run(ctx context.Context) {
	for turn := 0; ctx.Err() == nil; turn++ {
		err := c.transact(ctx, script[turn%len(script)])
		// In the older protocol, only a new epoch keeps a late request out of the next transaction.
		if err != nil || c.strayed && c.dialect == olderProtocol {
			c.holder = nil
		}
		if err != nil {
			c.slowness = min(2*c.slowness, 32)
		} else if turn%len(script) == 0 {
			c.slowness = max(c.slowness/2, 1)
		}
		c.expectFencing(err)
		time.Sleep(sendInterval)
	}
}

// expectFencing complains of a refusal that neither a timeout nor a later holder of the id can explain.
func (c *copier) expectFencing(err error) {
	fencing := []*kerr.Error{kerr.ProducerFenced, kerr.InvalidProducerEpoch, kerr.InvalidTxnState, kerr.TransactionAbortable}
	if refusal, refused := errors.AsType[*kerr.Error](err); refused && !slices.Contains(fencing, refusal) {
		c.complain(fmt.Errorf("copier %s: %w", c.name, err))
	}
}

func (c *copier) newHolder(ctx context.Context, id string, timeout time.Duration) (*transactor, error) {
	p := &transactor{seeker: c.seeker, dialect: c.dialect, t: c.cluster.t, id: id}
	return p, p.takeOver(ctx, c.slowness*timeout)
}

// restart does what a new process would.
func (c *copier) restart(ctx context.Context) (err error) {
	if c.holder, err = c.newHolder(ctx, c.name, usualTimeout); err != nil {
		return err
	}
	c.strayed = false
	return c.findPosition(ctx)
}

func (c *copier) transact(ctx context.Context, planned ending) (err error) {
	if c.holder == nil {
		if err := c.restart(ctx); err != nil {
			return err
		}
	}
	t := history.Transaction{From: c.position}
	if t.To, err = c.consume(ctx); err != nil {
		return err
	}
	p, number := c.holder, c.begin(t)
	if planned == abandon { // under an id that no one will take over, so that only its timeout can end it
		if p, err = c.newHolder(ctx, fmt.Sprint(c.name, " ", number), shortTimeout); err != nil {
			return err
		}
	}
	if err := c.copyAll(ctx, p, number, t); err != nil {
		return err
	}
	if zombie := c.zombie; zombie != nil {
		c.zombie = nil
		zombie(ctx)
	}

	switch planned {
	case commit:
		err = c.commit(ctx, number, t)
	case abort:
		err = p.finish(ctx, false)
	case crash:
		brief, cancel := context.WithTimeout(ctx, time.Duration(c.random.Int64N(int64(time.Millisecond))))
		defer cancel()
		c.expectFencing(c.commit(brief, number, t))
		c.holder = nil
	case fence, abandon: // a new holder gets no stable offset until the transaction is over
		c.holder, c.zombie = nil, func(ctx context.Context) { c.haunt(ctx, p, number, t) }
	}
	if err == nil {
		c.locked(func() { c.endings[c.name+" "+string(planned)]++ })
	}
	return err
}

func (c *copier) begin(t history.Transaction) (number int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.observed.Transactions = append(c.observed.Transactions, t)
	return len(c.observed.Transactions) - 1
}

// steps are the requests of a transaction, up to its ending.
func (c *copier) steps(ctx context.Context, p *transactor, number int, t history.Transaction) (steps []func() error) {
	for input := t.From; input < t.To; input++ {
		partition := int32(input) % int32(len(c.assignment))
		steps = append(steps,
			func() error { return p.addPartition(ctx, copiesTopic, partition) },
			func() error { return p.write(ctx, copiesTopic, partition, fmt.Sprint(c.index, number, input)) })
	}
	return append(steps,
		func() error { return p.addOffsets(ctx, c.group()) },
		func() error { return p.commitOffset(ctx, c.group(), c.topic, t.To) })
}

func (c *copier) copyAll(ctx context.Context, p *transactor, number int, t history.Transaction) error {
	for _, step := range c.steps(ctx, p, number, t) {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

func (c *copier) commit(ctx context.Context, number int, t history.Transaction) error {
	err, outcome := c.holder.finish(ctx, true), history.Unknown
	if err == nil {
		c.position, outcome = t.To, history.Committed
	}
	c.locked(func() { c.observed.Transactions[number].Outcome = outcome })
	return err
}

// haunt has a fenced producer write its transaction again, whatever it is told, and try to commit.
func (c *copier) haunt(ctx context.Context, zombie *transactor, number int, t history.Transaction) {
	for _, step := range append(c.steps(ctx, zombie, number, t), func() error {
		err := zombie.finish(ctx, true)
		if err == nil {
			c.complain(fmt.Errorf("%w: copier %s committed %d as a zombie", history.ErrDirty, c.name, number))
		}
		return err
	}) {
		c.expectFencing(step())
	}
}

// consume returns the offset that follows a few records of input.
func (c *copier) consume(ctx context.Context) (next int64, _ error) {
	req, partition := kmsg.NewPtrFetchRequest(), kmsg.NewFetchRequestTopicPartition()
	req.Version, req.ReplicaID, req.MinBytes, req.MaxWaitMillis = 10, -1, 1, 100
	partition.FetchOffset, partition.PartitionMaxBytes = c.position, 1<<10
	req.Topics = []kmsg.FetchRequestTopic{{Topic: c.topic, Partitions: []kmsg.FetchRequestTopicPartition{partition}}}
	err := c.ask(ctx, c.topic, func(ctx context.Context, conn *client.Conn) (int16, error) {
		resp, err := req.RequestWith(ctx, conn)
		if err != nil {
			return 0, err
		}
		for b := range records.Batches(resp.Topics[0].Partitions[0].RecordBatches) {
			next = b.LastOffset() + 1
		}
		if next <= c.position { // this broker is not the leader, or may have been deposed
			return kerr.OffsetNotAvailable.Code, nil
		}
		return 0, nil
	})
	return min(next, c.position+1+c.random.Int64N(mostPerTransaction)), err
}

// findPosition fetches the group's stable offset. A deposed coordinator would give an old one, so it first has
// the coordinator store something, as a consumer does by joining.
func (c *copier) findPosition(ctx context.Context) error {
	store := &kmsg.OffsetCommitRequest{Version: 8, Group: c.group(), Generation: -1, Topics: []kmsg.OffsetCommitRequestTopic{
		{Topic: copiesTopic, Partitions: []kmsg.OffsetCommitRequestTopicPartition{{LeaderEpoch: -1}}},
	}}
	fetch := &kmsg.OffsetFetchRequest{
		Version: 7, Group: c.group(), RequireStable: true,
		Topics: []kmsg.OffsetFetchRequestTopic{{Topic: c.topic, Partitions: []int32{0}}},
	}
	return c.ask(ctx, c.group(), func(ctx context.Context, conn *client.Conn) (int16, error) {
		stored, err := store.RequestWith(ctx, conn)
		if err != nil {
			return 0, err
		}
		if code := stored.Topics[0].Partitions[0].ErrorCode; code != 0 {
			return code, nil
		}
		fetched, err := fetch.RequestWith(ctx, conn)
		if err != nil {
			return 0, err
		}
		if fetched.ErrorCode != 0 {
			return fetched.ErrorCode, nil
		}
		c.position = max(fetched.Topics[0].Partitions[0].Offset, 0)
		return fetched.Topics[0].Partitions[0].ErrorCode, nil
	})
}
