// Package controller replicates the metadata state machine among the voters. The one that Raft
// elects is the controller: it registers and fences brokers, takes proposals and feeds every node
// the resulting commands.
package controller

import (
	"cmp"
	"context"
	"encoding/json"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sluice/sluice/examples/broker/internal/cluster/metadata"
	"github.com/sluice/sluice/examples/broker/internal/cluster/quorum"
	"github.com/sluice/sluice/examples/broker/internal/reject"
)

// reminderInterval is how often the controller says again what it is waiting for.
const reminderInterval = time.Minute

// Options describes one voter.
type Options struct {
	quorum.Options

	// ClusterID is given to a cluster that this voter founds. It is random if empty.
	ClusterID string

	// Brokers send a heartbeat each HeartbeatInterval, and are fenced after SessionTimeout without one.
	HeartbeatInterval, SessionTimeout time.Duration
	// RebalanceInterval is the time between automatic preferred elections, or 0 for none.
	RebalanceInterval time.Duration
	// UncleanByDefault applies to topics that do not set unclean.leader.election.enable.
	UncleanByDefault bool
	// KeepTopics is delete.topic.enable=false.
	KeepTopics bool

	Balancing Balancing
}

// A Controller is a voter, whether or not it is the active one.
type Controller struct {
	options Options
	logger  *slog.Logger
	log     *replicatedLog
	quorum  *quorum.Quorum
	active  atomic.Pointer[sessions] // nil unless this is the controller

	stop    context.CancelFunc
	running sync.WaitGroup
}

var errNotController = reject.With(kerr.NotController, "this voter is not the controller")

// Start opens the log and joins the other voters.
func Start(o Options) (_ *Controller, err error) {
	c := &Controller{options: o, logger: o.Logger, log: newReplicatedLog()}
	// A voter can know its cluster from the log before the node has stored the id.
	c.options.Network = new(*o.Network)
	c.options.Network.ClusterID = func() string { return cmp.Or(o.Network.ClusterID(), c.log.image().ClusterID) }
	c.log.reached = c.reach
	if c.quorum, err = quorum.Open(c.options.Options, c.log); err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	c.stop = stop
	c.running.Go(func() { c.followElections(ctx) })
	return c, nil
}

// reach migrates the directory before the log's next command is stored.
func (c *Controller) reach(level int) {
	if known := c.options.Network.Level; known != nil {
		if err := known.Reach(level); err != nil { // the next command tries again
			c.logger.Error("cannot take up the cluster's feature level", "error", err)
		}
	}
}

// Active reports whether this voter is the controller.
func (c *Controller) Active() bool { return c.active.Load() != nil }

// Progress says how far each voter has followed this one, or is nil unless this is the controller.
func (c *Controller) Progress() []quorum.Progress { return c.quorum.Progress() }

// Resign hands over to another voter, if this is the controller, so that a planned stop costs no
// election timeout. The control listener must still be open.
func (c *Controller) Resign() {
	if c.Active() {
		if err := c.quorum.HandOver(); err != nil {
			c.logger.Warn("cannot hand over to another controller", "error", err)
		}
	}
}

// Close stops the voter.
func (c *Controller) Close() error {
	c.stop()
	err := c.quorum.Close()
	c.running.Wait()
	return err
}

func (c *Controller) followElections(ctx context.Context) {
	endTerm := func() {}
	for {
		select {
		case leads := <-c.quorum.LeaderCh(): // true twice means lost and regained
			endTerm()
			if leads {
				endTerm = c.startTerm(ctx)
			}
		case <-ctx.Done():
			endTerm()
			return
		}
	}
}

func (c *Controller) startTerm(ctx context.Context) (end func()) {
	ctx, cancel := context.WithCancel(ctx)
	var term sync.WaitGroup
	term.Go(func() { c.lead(ctx) })
	return func() {
		cancel()
		term.Wait()
	}
}

func (c *Controller) lead(ctx context.Context) {
	o := &c.options
	// Once this is applied, so is everything that earlier controllers committed.
	activation := &metadata.Activation{
		ClusterID: cmp.Or(o.ClusterID, metadata.FormatID(metadata.NewID())), UncleanByDefault: o.UncleanByDefault, Era: metadata.NewEra(),
	}
	for {
		if _, err := c.commit(ctx, &metadata.Command{Activate: activation}); err == nil {
			break
		}
		select {
		case <-time.After(o.HeartbeatInterval / 5): // a slow disk can fail the command without ending the term
		case <-ctx.Done():
			return
		}
	}
	live := newSessions(time.Now(), o.HeartbeatInterval, o.SessionTimeout)
	live.stalls.holdFenced(c.log.image())
	c.active.Store(live)
	c.logger.Info("became the controller", "cluster_id", c.log.image().ClusterID, "term", c.quorum.CurrentTerm())
	defer c.logger.Info("no longer the controller")

	var balancing sync.WaitGroup // these take too long to share a loop with fencing
	balancing.Go(func() { c.keepPreferredLeaders(ctx) })
	balancing.Go(func() { c.keepBalanced(ctx) })
	balancing.Go(func() { c.keepVoters(ctx, live) })
	defer balancing.Wait()
	defer c.active.Store(nil) // before that wait, or nodes would go on taking this voter for the controller

	sweep, reminders := time.After(0), time.Tick(reminderInterval)
	waitChecks, waits := time.Tick(waitCheckInterval), new(waitLog)
	for {
		select {
		case <-sweep:
			brokers := c.log.image().Brokers()
			c.fence(ctx, live.expired(time.Now(), brokers))
			sweep = time.After(live.untilSweep(time.Now(), brokers))
		case now := <-waitChecks:
			c.explainWaits(waits, now)
			c.fenceStalled(ctx, &live.stalls)
		case <-reminders:
			c.explainLevel(live)
		case <-ctx.Done():
			return
		}
	}
}

func (c *Controller) fence(ctx context.Context, silent []metadata.BrokerRef) {
	if len(silent) == 0 {
		return
	}
	if _, err := c.commit(ctx, &metadata.Command{Fence: silent}); err == nil { // or the next sweep tries again
		var ids []int32
		for _, b := range silent {
			ids = append(ids, b.ID)
		}
		c.logger.Warn("fenced brokers", "ids", ids)
	}
}

// EntryFor encodes a command for the log, or refuses one that is too large.
func EntryFor(command *metadata.Command) ([]byte, error) {
	entry, err := json.Marshal(command)
	if len(entry) > quorum.MaxEntryBytes {
		return nil, reject.With(kerr.PolicyViolation, "the change takes %d bytes and the limit is %d; make it in parts", len(entry), quorum.MaxEntryBytes)
	}
	return entry, err
}

// commit returns once a majority has stored the command and this node has applied it. After
// NOT_CONTROLLER, or when ctx ends, the command may still take effect.
func (c *Controller) commit(ctx context.Context, command *metadata.Command) (metadata.Result, error) {
	entry, err := EntryFor(command)
	if err = cmp.Or(err, c.log.image().Allows(command)); err != nil {
		return metadata.Result{}, err
	}
	future := c.quorum.Apply(entry, c.options.SessionTimeout)
	if err := await(ctx, future.Error); err != nil {
		return metadata.Result{}, err
	}
	result, _ := future.Response().(metadata.Result)
	return result, result.Refused.Err()
}

// await makes one of Raft's futures, which take no context, give way to one.
func await(ctx context.Context, wait func() error) error {
	done := make(chan error, 1)
	go func() { done <- wait() }()
	select {
	case err := <-done:
		if err != nil {
			return reject.With(kerr.NotController, "%v", err)
		}
		return nil
	case <-ctx.Done():
		return reject.With(kerr.NotController, "%v", context.Cause(ctx))
	}
}
