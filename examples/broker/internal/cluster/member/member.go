// Package member is a node's side of the control plane. It follows the controller's metadata and,
// on a broker, registers, sends heartbeats and proposes ISR changes.
package member

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/sluice/sluice/examples/broker/internal/cluster/controller"
	"github.com/sluice/sluice/examples/broker/internal/cluster/metadata"
	"github.com/sluice/sluice/examples/broker/internal/cluster/quorum"
	"github.com/sluice/sluice/examples/broker/internal/cluster/rpc"
)

// Options describes a node.
type Options struct {
	NodeID  int32
	Network *rpc.Network
	Logger  *slog.Logger

	// Voters, Known and Seeds say where to look for the controller, as in quorum.Options.
	Voters []quorum.Voter
	Known  quorum.Roster
	Seeds  []string
	// Remember, if set, stores the voters for the next process's Known. It is called from the second feature level on.
	Remember func(quorum.Roster) error

	// Local is this node's voter, if it has the controller's role. It is called directly.
	Local *controller.Controller
	// Join stores the cluster's id, or fails if the node already belongs to another cluster.
	Join func(clusterID string) error

	// Observe, if set, is given each image before anything else acts on it.
	Observe func(*metadata.Image)

	// MaxLevel returns the highest feature level that the node agrees to. Nil holds the cluster at the first.
	MaxLevel func() int
	// MinISR is the node's default for min.insync.replicas.
	MinISR int

	HeartbeatInterval, SessionTimeout time.Duration
}

// A Broker is the part of a node that stores records.
type Broker struct {
	// Describe returns the rack, the directory's id and the addresses, which may change.
	Describe func() metadata.Broker
	// Past is what its directory says of the last process, and AcceptsOlder the setting metadata.accept.older.
	Past         metadata.Past
	AcceptsOlder bool
	// Apply acts on each image, from the one that holds this process's registration on. An error ends the member.
	Apply func(*metadata.Image) error
}

// A Member is a node's place in the cluster.
type Member struct {
	options    Options
	finder     finder
	channels   []*Channel
	closing    sync.Once
	complaints rate.Sometimes

	heartbeats, updates, isrs, reports, producerIDs, changes *Channel

	epoch   atomic.Int64
	leaving chan struct{}
	view    atomic.Pointer[view]
	gate    gate

	ctx     context.Context
	fail    context.CancelCauseFunc
	running sync.WaitGroup
}

// A view is the last image that the node has acted on.
type view struct {
	image    *metadata.Image
	replaced chan struct{}
}

// New returns a member that does nothing until Start.
func New(o Options) *Member {
	m := &Member{options: o, complaints: rate.Sometimes{Interval: complaintInterval}, leaving: make(chan struct{})}
	m.ctx, m.fail = context.WithCancelCause(context.Background())
	m.finder = finder{options: &m.options, roster: o.Known, toldID: unknownID}
	m.gate.opened = make(chan struct{})
	m.view.Store(&view{new(metadata.Image), make(chan struct{})})
	m.heartbeats, m.updates, m.isrs, m.producerIDs = m.NewChannel(), m.NewChannel(), m.NewChannel(), m.NewChannel()
	m.reports, m.changes = m.NewChannel(), m.NewChannel()
	return m
}

// Start joins the cluster in the background. The broker is nil on a node that is only a controller.
func (m *Member) Start(broker *Broker) {
	m.running.Go(func() {
		if broker == nil {
			m.fail(m.observe())
		} else {
			m.fail(m.serveAs(broker))
		}
	})
}

// observe follows the metadata, only so as to answer administrators.
func (m *Member) observe() error {
	m.running.Go(func() {
		if _, err := m.heartbeats.Sync(m.ctx); err == nil {
			m.gate.open()
		}
	})
	return m.follow(0, func(*metadata.Image) error { return nil })
}

// Image returns the last image that the node has acted on.
func (m *Member) Image() *metadata.Image { return m.view.Load().image }

// ControllerID returns the voter that last answered as the controller.
func (m *Member) ControllerID() int32 { return m.finder.controllerID() }

// Ready is closed once the node's metadata is current and, on a broker, it has been unfenced.
func (m *Member) Ready() <-chan struct{} { return m.gate.opened }

// Failed is closed if the node cannot stay in the cluster. Err then says why.
func (m *Member) Failed() <-chan struct{} { return m.ctx.Done() }

// Fail ends the member.
func (m *Member) Fail(cause error) { m.fail(cause) }

// Err returns why Failed was closed.
func (m *Member) Err() error { return context.Cause(m.ctx) }

// Close ends the heartbeats and the updates. Broker.Apply is not called once it has returned.
func (m *Member) Close() {
	m.fail(nil)
	m.running.Wait()
	m.closing.Do(func() {
		for _, ch := range m.channels {
			ch.turn <- struct{}{} // for good
			ch.keepOnly(nil)
		}
	})
}

func (m *Member) await(ctx context.Context, wanted func(*metadata.Image) bool) (*metadata.Image, error) {
	for {
		v := m.view.Load()
		if wanted(v.image) {
			return v.image, nil
		}
		select {
		case <-v.replaced:
		case <-ctx.Done():
			return nil, timedOut(context.Cause(ctx))
		}
	}
}

func (m *Member) awaitVersion(ctx context.Context, version int64) (*metadata.Image, error) {
	return m.await(ctx, func(image *metadata.Image) bool { return image.Version >= version })
}
