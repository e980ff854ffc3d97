// Package replica keeps a broker's copies of partitions in step with their leaders.
//
// The controller decides who leads and who is in sync, and [Manager.Apply] brings its decisions. A
// leader appends, learns each follower's progress from the offset of its next fetch, moves the high
// watermark and proposes changes to the in-sync replica set (ISR). A follower fetches, and cuts off
// whatever its leader's log does not hold.
package replica

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	"github.com/sluice/sluice/examples/broker/internal/cluster/metadata"
	"github.com/sluice/sluice/examples/broker/internal/reject"
	"github.com/sluice/sluice/examples/broker/internal/replica/throttle"
	"github.com/sluice/sluice/examples/broker/internal/storage/aside"
	"github.com/sluice/sluice/examples/broker/internal/storage/commitlog"
	"github.com/sluice/sluice/examples/broker/internal/storage/datadir"
	"github.com/sluice/sluice/handlers/logs/producers"
	"github.com/sluice/sluice/handlers/logs/recordapi"
	"github.com/sluice/sluice/handlers/logs/topicconfig"
	"github.com/sluice/sluice/reactor/client"
)

const (
	// MaxPartitions is the most that one request may name.
	MaxPartitions = recordapi.MaxEntries

	// These stand in for Options that are zero.
	defaultMaxLag         = 10 * time.Second
	defaultFetchWait      = 500 * time.Millisecond
	defaultRetentionCheck = 5 * time.Minute
	defaultCleanerBackoff = 15 * time.Second
	defaultOpenSegments   = 1024

	// parallelLogs is how many logs are recovered or flushed at once.
	parallelLogs = 16
)

// Controller is what a broker asks of the cluster's controller. Its methods are called concurrently.
type Controller interface {
	// BrokerEpoch identifies this process's registration.
	BrokerEpoch() int64

	// AlterISR returns a result for each change, in order. After an error, any of them may have been made.
	AlterISR(ctx context.Context, changes []metadata.ISRChange) ([]metadata.ISRResult, error)

	// Report returns once the controller has acted on what this process says of its logs.
	Report(ctx context.Context, reports metadata.Reports) error

	// AllocateProducerIDs returns a block of ids that no broker has been given before.
	AllocateProducerIDs(ctx context.Context) (first int64, count int32, err error)
}

// Options are what a Manager needs.
type Options struct {
	NodeID     int32
	Dir        *datadir.Dir
	Defaults   topicconfig.Defaults
	Controller Controller
	Dial       func(ctx context.Context, addr string) (*client.Conn, error) // to a leader's data listener
	Logger     *slog.Logger

	MaxLag    time.Duration // replica.lag.time.max.ms
	FetchWait time.Duration // replica.fetch.wait.max.ms; lowered to half of MaxLag if it is more

	RackAware bool // replica.selector.class: a leader sends consumers to a follower in their rack

	RetentionCheck time.Duration // log.retention.check.interval.ms
	CleanerBackoff time.Duration // log.cleaner.backoff.ms
	OpenSegments   int           // log.max.open.segments
	ScrubRate      int           // log.scrub.bytes.per.second; 0 for no scrub
	CleanerRate    func() int64  // log.cleaner.io.max.bytes.per.second; nil or 0 for no limit

	ProducerExpiration time.Duration // producer.id.expiration.ms

	Aside       aside.Limits // log.aside.retention.bytes and log.aside.retention.hours
	AcceptOlder bool         // metadata.accept.older
}

// A Manager holds the partitions that are assigned to one broker. It is safe for concurrent use.
type Manager struct {
	// Appended is told when a partition has news for its followers, and Committed when it has
	// news for its consumers and producers. Both are told when its leadership changes.
	Appended  appendWaitlist
	Committed commitWaitlist

	opts  Options
	files *commitlog.Files
	image atomic.Pointer[metadata.Image]
	held  atomic.Pointer[holdings]

	tuning, wantedTuning          atomic.Pointer[Tuning] // replaced under applyMu
	cleanerRetuned, expiryRetuned signal

	applyMu  sync.Mutex                  // held by Apply and Close
	fetchers map[int32][]*fetcher        // by leader
	watchers map[string][]LeadershipFunc // by topic

	reportMu       sync.Mutex // held from taking reports until they have been sent, or put back
	reports, unfit partitionSet
	arrived        atomic.Bool // the controller has heard how the logs were found

	publishMu sync.Mutex // held to replace held, and to bring marks up to date
	marks     watermarks

	runMu sync.Mutex
	run   datadir.Run // as last recorded
	grown signal      // there are new partitions, which the record should show

	// The periodic sweeps visit only these: the leaders that wait for a follower, and the replicas
	// whose high watermarks the last checkpoint may not show.
	awaiting, unsaved partitionSet

	proposals   proposalQueue
	producerIDs producerIDs
	fetched     throttle.Bucket
	cleaned     throttle.Bucket
	trashed     signal
	complaints  rate.Sometimes
	logFaults   atomic.Int64

	ctx        context.Context // ends at Close
	cancel     context.CancelFunc
	background sync.WaitGroup
}

// NewManager returns a Manager that holds nothing until the first Apply.
func NewManager(opts Options) *Manager {
	opts.MaxLag = cmp.Or(opts.MaxLag, defaultMaxLag)
	// An idle follower shows that it is caught up only once a fetch.
	opts.FetchWait = min(cmp.Or(opts.FetchWait, defaultFetchWait), opts.MaxLag/2)
	opts.RetentionCheck = cmp.Or(opts.RetentionCheck, defaultRetentionCheck)
	opts.ProducerExpiration = cmp.Or(opts.ProducerExpiration, producers.DefaultExpiration)
	opts.CleanerBackoff = cmp.Or(opts.CleanerBackoff, defaultCleanerBackoff)
	m := &Manager{opts: opts, fetchers: map[int32][]*fetcher{}, trashed: newSignal(), complaints: rate.Sometimes{First: 10, Interval: time.Second}}
	m.watchers = map[string][]LeadershipFunc{}
	m.files = commitlog.NewFiles(cmp.Or(opts.OpenSegments, defaultOpenSegments))
	m.proposals.added, m.reports.added, m.grown = newSignal(), newSignal(), newSignal()
	m.held.Store(new(holdings))
	m.tuning.Store(&Tuning{
		Defaults: opts.Defaults, CleanerBackoff: opts.CleanerBackoff, ProducerExpiration: opts.ProducerExpiration,
	})
	m.wantedTuning.Store(m.tuning.Load())
	m.cleanerRetuned, m.expiryRetuned = newSignal(), newSignal()
	m.marks = watermarks{byLog: map[datadir.LogName]datadir.Watermark{}, stored: true}
	m.ctx, m.cancel = context.WithCancel(context.Background())
	m.background.Go(m.sendProposals)
	m.background.Go(m.keepReporting)
	m.background.Go(m.repairLogs)
	m.background.Go(m.watchFollowers)
	m.background.Go(m.keepHouse)
	m.background.Go(m.expireLogs)
	m.background.Go(m.expireProducers)
	m.background.Go(m.compactLogs)
	return m
}

// Image returns the last image given to Apply, which may still be running. It is nil before the first.
func (m *Manager) Image() *metadata.Image { return m.image.Load() }

// These are built once, since a request can earn thousands of them.
var (
	errUnknownTopic     = reject.With(kerr.UnknownTopicOrPartition, "no topic has this name")
	errUnknownTopicID   = reject.With(kerr.UnknownTopicID, "no topic has this id")
	errUnknownPartition = reject.With(kerr.UnknownTopicOrPartition, "the topic has no such partition")
	errNotLeader        = reject.With(kerr.NotLeaderForPartition, "this broker does not lead the partition")
)

// A Topic is the result of a look-up. If that failed, each of its partitions has the error.
type Topic struct {
	found *hostedTopic
	err   error
}

// Topic finds a topic by name.
func (m *Manager) Topic(name string) Topic {
	image := m.image.Load()
	if image == nil {
		return Topic{err: errNotLeader}
	}
	t := image.Topic(name)
	if t == nil {
		return Topic{err: errUnknownTopic}
	}
	if found := m.held.Load().topics.Get(t.ID); found != nil {
		return Topic{found: found}
	}
	return Topic{err: errNotLeader} // its logs are still being opened, or it has just been deleted
}

// TopicByID finds a topic by id.
func (m *Manager) TopicByID(id [16]byte) Topic {
	if t := m.held.Load().topics.Get(id); t != nil {
		return Topic{found: t}
	}
	if image := m.image.Load(); image == nil || image.TopicByID(id) != nil { // its logs are still being opened
		return Topic{err: errNotLeader}
	}
	return Topic{err: errUnknownTopicID}
}

// Name is empty if the look-up failed.
func (t Topic) Name() string {
	if t.found == nil {
		return ""
	}
	return t.found.Name
}

// Partition returns this broker's replica, whether or not it leads.
func (t Topic) Partition(index int32) (*Partition, error) {
	if t.err != nil {
		return nil, t.err
	}
	p := t.found.replica(index)
	switch {
	case index < 0 || int(index) >= len(t.found.Partitions):
		return nil, errUnknownPartition
	case p == nil:
		return nil, errNotLeader
	case p.broken != nil:
		return nil, p.broken
	}
	return p, nil
}

// complain logs a fault that may repeat for many partitions, many times a second.
func (m *Manager) complain(message string, attrs ...slog.Attr) {
	m.complaints.Do(func() { m.opts.Logger.LogAttrs(m.ctx, slog.LevelWarn, message, attrs...) })
}

// Close stops replication and flushes every log, and marks the shutdown as clean if that worked.
// Call it once requests have stopped, and before closing the directory.
func (m *Manager) Close() error {
	m.applyMu.Lock()
	wasClosed := m.ctx.Err() != nil
	m.cancel()
	m.applyMu.Unlock() // a repair may be waiting for it, and will find nothing to do
	if wasClosed {
		return nil //nolint:nilerr // the context's error only says that this has been done
	}
	m.background.Wait()
	if m.image.Load() == nil { // the logs are as they were found
		if m.opts.Dir.WasClean() {
			return m.opts.Dir.MarkClean()
		}
		return nil
	}
	var group errgroup.Group
	group.SetLimit(parallelLogs)
	for p := range replicasOf(m.held.Load().topics) {
		group.Go(func() error {
			if p.broken != nil {
				return p.broken
			}
			return p.log.Close()
		})
	}
	err := group.Wait()
	if m.held.Load().image == nil { // the first image was refused
		return nil
	}
	m.marks.stored = false // the last process's file may still be there
	m.checkpoint()
	m.recordRun(0)
	if err != nil {
		return fmt.Errorf("flushing logs: %w", err)
	}
	if m.image.Load().Level() >= metadata.SecondLevel && !m.arrived.Load() { // a log may have been cut, and nobody told
		return nil
	}
	return m.opts.Dir.MarkClean()
}

// A signal wakes one goroutine. Any number of raises before it looks count as one.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// pause waits for d or the signal, which may be nil, and reports whether ctx is still live.
func pause(ctx context.Context, d time.Duration, early signal) bool {
	select {
	case <-ctx.Done():
	case <-early:
	case <-time.After(d):
	}
	return ctx.Err() == nil
}
