package clustertest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/examples/broker/internal/testkit/history"
	"github.com/sluice/sluice/handlers/groups"
	"github.com/sluice/sluice/handlers/transactions"
)

const copiesTopic = "copies"

// The readers of the copies.
const (
	liveReader = iota
	freshReader
)

// copying is the transactional part of a workload: a copier for each protocol, and their read_committed readers.
type copying struct {
	*Workload
	copiers                  []*copier
	stopCopiers, stopReaders []func()

	// These are guarded by the workload's mu.
	endings map[string]int     // how many transactions went as planned, by protocol and ending
	reached [2]map[int32]int64 // the next offset of each reader, by partition
}

// StartCopying adds consume-transform-produce loops that commit, abort, crash, time out and are fenced. Their topic is
// laid out as the workload's is. It and the coordinators' topics, which must have as many replicas, get the settings.
func (w *Workload) StartCopying(settings ...string) {
	w.cluster.t.Helper()
	w.cluster.CreateTopic(copiesTopic, w.assignment, settings...)
	for keyType, topic := range []string{groups.OffsetsTopic, transactions.StateTopic} {
		w.createInternal(topic, int8(keyType), settings)
	}
	c := &copying{Workload: w, endings: map[string]int{}, reached: [2]map[int32]int64{{}, {}}}
	for i, p := range []dialect{olderProtocol, kip890} {
		loop := &copier{
			copying: c, seeker: newSeeker(w.cluster.Bootstrap()), dialect: p, index: i, slowness: 1,
			random: rand.New(rand.NewPCG(uint64(i), 0)), observed: history.Copier{Read: make([][]history.Copy, 2)},
		}
		w.cluster.t.Cleanup(loop.close)
		c.copiers, c.stopCopiers = append(c.copiers, loop), append(c.stopCopiers, c.background(loop.run))
	}
	c.startReader(liveReader)
	w.copies = c
}

func (w *Workload) createInternal(topic string, keyType int8, settings []string) {
	c, asked := w.cluster, w.cluster.Node(w.assignment[0][0])
	c.Await(func() error {
		req := &kmsg.FindCoordinatorRequest{Version: 3, CoordinatorKey: "any", CoordinatorType: keyType}
		resp, err := Call[*kmsg.FindCoordinatorResponse](asked, Data, req)
		if err != nil {
			return err
		}
		return kerr.ErrorForCode(resp.ErrorCode)
	})
	for _, setting := range settings {
		name, value, _ := strings.Cut(setting, "=")
		c.Await(func() error { return asked.SetConfig(topic, name, value) })
	}
	c.AwaitInSync(topic, len(w.assignment[0]))
}

func (c *copying) background(run func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { run(ctx) })
	stop = func() {
		cancel()
		running.Wait()
	}
	c.cluster.t.Cleanup(stop)
	return stop
}

func (c *copying) locked(do func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	do()
}

// startReader keeps the markers, since only they show that it has come to a partition's end.
func (c *copying) startReader(reader int) {
	client := c.cluster.Client(kgo.ConsumeTopics(copiesTopic), kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.KeepControlRecords(), kgo.FetchMaxWait(200*time.Millisecond))
	c.stopReaders = append(c.stopReaders, c.background(func(ctx context.Context) {
		for ctx.Err() == nil {
			fetches := c.poll(ctx, client, "a reader of the copies")
			c.locked(func() { fetches.EachRecord(func(r *kgo.Record) { c.note(reader, r) }) })
		}
	}))
}

func (c *copying) note(reader int, r *kgo.Record) {
	c.reached[reader][r.Partition] = r.Offset + 1
	if r.Attrs.IsControl() {
		return
	}
	index, parsed := 0, history.Copy{Partition: r.Partition}
	if _, err := fmt.Sscan(string(r.Value), &index, &parsed.Transaction, &parsed.Input); err != nil {
		panic(fmt.Sprintf("offset %d holds %q, which no copier sent", r.Offset, r.Value))
	}
	read := c.copiers[index].observed.Read
	read[reader] = append(read[reader], parsed)
}

// progress returns a check that the live reader has had, from each copier, and in each partition, a transaction
// that began after this call. So no older one still holds back a last stable offset. Both need mu.
func (c *copying) progress() func() error {
	var begun []int
	for _, loop := range c.copiers {
		begun = append(begun, len(loop.observed.Transactions))
	}
	return func() error {
		moved := map[int32]bool{}
		for i, loop := range c.copiers {
			isNew := false
			for _, r := range loop.observed.Read[liveReader] {
				if r.Transaction >= begun[i] {
					isNew, moved[r.Partition] = true, true
				}
			}
			if !isNew {
				return fmt.Errorf("nothing new is read from copier %s, which has begun %d more transactions",
					loop.name, len(loop.observed.Transactions)-begun[i])
			}
		}
		if len(moved) < len(c.assignment) {
			return fmt.Errorf("new transactions are read only in partitions %v", slices.Sorted(maps.Keys(moved)))
		}
		return nil
	}
}

// AwaitEveryEnding waits until transactions of both protocols have ended in each of the planned ways, and counts them.
func (w *Workload) AwaitEveryEnding() (endings map[string]int) {
	w.cluster.t.Helper()
	kinds := len(w.copies.copiers) * len(slices.Compact(slices.Sorted(slices.Values(script))))
	w.cluster.Await(func() error {
		w.copies.locked(func() { endings = maps.Clone(w.copies.endings) })
		if len(endings) < kinds && !w.hasComplaints() {
			return fmt.Errorf("the only endings are %v", endings)
		}
		return nil
	})
	return endings
}

// finish stops the copiers, wherever they are, and checks all that the live reader and a new one can read.
func (c *copying) finish() error {
	c.cluster.t.Helper()
	for _, stop := range c.stopCopiers {
		stop()
	}
	ends, err := c.settle()
	if err != nil {
		return fmt.Errorf("%w: %w", history.ErrHanging, err)
	}
	c.startReader(freshReader)
	c.cluster.Await(func() (err error) {
		c.locked(func() {
			ends.Each(func(end kadm.ListedOffset) {
				if min(c.reached[liveReader][end.Partition], c.reached[freshReader][end.Partition]) < end.Offset {
					err = fmt.Errorf("the readers are at %v, short of %+v", c.reached, end)
				}
			})
		})
		return err
	})
	for _, stop := range c.stopReaders {
		stop()
	}
	var breaches []error
	for _, loop := range c.copiers {
		loop.observed.Position = loop.position
		if err := loop.observed.Check(); err != nil {
			breaches = append(breaches, fmt.Errorf("copier %s: %w", loop.name, err))
		}
	}
	c.cluster.AwaitInSync(copiesTopic, len(c.assignment[0]))
	for partition := range int32(len(c.assignment)) {
		stored := history.Partition{Replicas: c.settledReplicas(copiesTopic, partition)}
		if err := stored.Check(); err != nil {
			breaches = append(breaches, fmt.Errorf("partition %d of the copies: %w", partition, err))
		}
	}
	return errors.Join(breaches...)
}

// settle finds each copier's stable offset, and the partitions' ends once their last stable offsets are there.
func (c *copying) settle() (kadm.ListedOffsets, error) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	for _, loop := range c.copiers {
		if err := loop.restart(ctx); err != nil {
			return nil, fmt.Errorf("copier %s gets no stable offset: %w", loop.name, err)
		}
	}
	admin := kadm.NewClient(c.cluster.Client())
	for behind := error(nil); ; time.Sleep(pollInterval) {
		stable, stableErr := admin.ListCommittedOffsets(ctx, copiesTopic)
		ends, err := admin.ListEndOffsets(ctx, copiesTopic)
		if ctx.Err() != nil {
			return nil, cmp.Or(behind, ctx.Err())
		}
		behind = cmp.Or(stableErr, err, stable.Error(), ends.Error())
		ends.Each(func(end kadm.ListedOffset) {
			if at := stable[copiesTopic][end.Partition].Offset; at != end.Offset {
				behind = fmt.Errorf("partition %d is stable up to %d of %d", end.Partition, at, end.Offset)
			}
		})
		if behind == nil {
			return ends, nil
		}
	}
}
