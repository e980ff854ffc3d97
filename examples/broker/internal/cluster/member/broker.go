package member

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sluice/sluice/examples/broker/internal/cluster/beat"
	"github.com/sluice/sluice/examples/broker/internal/cluster/controller"
	"github.com/sluice/sluice/examples/broker/internal/cluster/metadata"
)

// duplicateSessions is how many session timeouts a broker waits for another with its id to go away.
const duplicateSessions = 5

func (m *Member) serveAs(broker *Broker) error {
	if err := m.register(broker); err != nil {
		return fmt.Errorf("cannot register as broker %d: %w", m.options.NodeID, err)
	}
	m.running.Go(func() { m.fail(m.follow(m.BrokerEpoch(), broker.Apply)) })
	m.running.Go(func() {
		if _, err := m.awaitSelf(m.ctx, metadata.Broker.Active); err == nil {
			m.gate.open()
		}
	})
	return m.sendHeartbeats(broker)
}

func (m *Member) awaitSelf(ctx context.Context, wanted func(metadata.Broker) bool) (*metadata.Image, error) {
	return m.await(ctx, func(image *metadata.Image) bool {
		self, err := image.Registration(m.ref())
		return err == nil && wanted(self)
	})
}

func (m *Member) register(broker *Broker) error {
	self := metadata.Arrival{
		Broker: broker.Describe(), Past: broker.Past, DefaultMinISR: m.options.MinISR, AcceptsOlder: broker.AcceptsOlder,
	}
	self.ID, self.Incarnation = m.options.NodeID, metadata.FormatID(metadata.NewID())
	interval := m.options.HeartbeatInterval / 5
	for waited := time.Duration(0); ; waited += interval {
		epoch, err := call(m.ctx, m.heartbeats, controller.Register, m.options.SessionTimeout, &self)
		if !errors.Is(err, kerr.DuplicateBrokerRegistration) || waited > duplicateSessions*m.options.SessionTimeout {
			m.epoch.Store(epoch)
			return err
		}
		pause(m.ctx, interval)
	}
}

func (m *Member) sendHeartbeats(broker *Broker) error {
	leaving := m.leaving
	for {
		v, sent := m.view.Load(), time.Now()
		heartbeat := controller.Heartbeat{Broker: broker.Describe(), Applied: v.image.Version, Changes: v.image.Changes(), Era: v.image.Era()}
		heartbeat.Broker.ID, heartbeat.Broker.Epoch = m.options.NodeID, m.BrokerEpoch()
		heartbeat.Broker.ShuttingDown = leaving == nil
		// A frozen voter must not use up the session that its successor has begun.
		_, err := call(m.ctx, m.heartbeats, controller.SendHeartbeat, m.options.SessionTimeout/4, &heartbeat)
		if errors.Is(err, kerr.StaleBrokerEpoch) && !m.gate.isOpen() {
			err = m.register(broker) // the request of a process that has since died can arrive after this one's
		}
		if err != nil {
			return fmt.Errorf("another process has taken node id %d, it has been unregistered, or the controllers have lost "+
				"their data: %w", m.options.NodeID, err)
		}
		var caughtUp <-chan struct{}
		if heartbeat.Applied == 0 {
			caughtUp = v.replaced // ask to be unfenced without waiting for the tick
		}
		select {
		case <-time.After(beat.Next(sent, m.options.HeartbeatInterval)):
		case <-caughtUp:
		case <-leaving:
			leaving = nil
		case <-m.ctx.Done():
			return nil
		}
	}
}

// Leave has the controller move this broker's leaderships and take it out of ISRs, and returns once
// the broker has acted on that. It goes on leading the partitions that nobody else can. Call it once.
func (m *Member) Leave(ctx context.Context) error {
	if !m.gate.isOpen() {
		return nil
	}
	close(m.leaving)
	_, err := m.awaitSelf(ctx, func(self metadata.Broker) bool { return self.ShuttingDown })
	return err
}

// BrokerEpoch returns the epoch of this process's registration, or 0 before it has one.
func (m *Member) BrokerEpoch() int64 { return m.epoch.Load() }

func (m *Member) ref() metadata.BrokerRef {
	return metadata.BrokerRef{ID: m.options.NodeID, Epoch: m.BrokerEpoch()}
}

// AlterISR proposes changes to the ISRs of partitions that this broker leads. After an error they
// may still take effect.
func (m *Member) AlterISR(ctx context.Context, changes []metadata.ISRChange) ([]metadata.ISRResult, error) {
	command := &metadata.Command{AlterISR: &metadata.ISRProposal{Leader: m.ref(), Changes: changes}}
	result, err := call(ctx, m.isrs, controller.Propose, commitTimeout, command)
	return result.ISRs, err
}

// Report tells the controller what this broker's logs hold, or what is wrong with them.
func (m *Member) Report(ctx context.Context, reports metadata.Reports) error {
	reports.Broker = m.ref()
	_, err := call(ctx, m.reports, controller.Propose, commitTimeout, &metadata.Command{Report: &reports})
	return err
}

// AllocateProducerIDs returns a block of ids that no broker has had before.
func (m *Member) AllocateProducerIDs(ctx context.Context) (first int64, count int32, err error) {
	result, err := call(ctx, m.producerIDs, controller.Propose, commitTimeout, &metadata.Command{AllocateProducerIDs: new(m.ref())})
	return result.FirstProducerID, metadata.ProducerIDBlock, err
}
