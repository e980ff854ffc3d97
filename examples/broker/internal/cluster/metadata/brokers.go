package metadata

import (
	"math"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sluice/sluice/examples/broker/internal/reject"
)

// MaxBrokers is how many ids a cluster may ever register.
const MaxBrokers = 1000

// Registration returns the broker, unless another process has taken its id.
func (m *Image) Registration(ref BrokerRef) (Broker, error) {
	b, ok := m.brokers[ref.ID]
	if !ok || b.Epoch != ref.Epoch || b.Unregistered {
		return b, reject.With(kerr.StaleBrokerEpoch, "broker %d is not registered with epoch %d", ref.ID, ref.Epoch)
	}
	return b, nil
}

// check refuses, among the rest, what would keep Metadata from being encoded for any client.
func (b Broker) check() error {
	if b.ID < 0 || b.Incarnation == "" || b.Directory == "" {
		return reject.With(kerr.InvalidRequest, "a registration needs a node id, an incarnation and a directory id")
	}
	fits := len(b.Rack) <= math.MaxInt16
	for _, e := range b.Endpoints {
		fits = fits && len(e.Host) <= math.MaxInt16 && e.Port >= 0 && e.Port <= math.MaxUint16
	}
	if !fits {
		return reject.With(kerr.InvalidRequest, "broker %d has a rack or a host of over %d bytes, or an impossible port", b.ID, math.MaxInt16)
	}
	return nil
}

// admit returns the registration of a new process, fenced, if it may have one.
func (d *draft) admit(b Broker) (Broker, error) {
	if err := b.check(); err != nil {
		return b, err
	}
	old, known := d.brokers[b.ID]
	switch {
	case !known && len(d.brokers) >= MaxBrokers:
		return b, reject.With(kerr.PolicyViolation, "the cluster already has %d brokers, which is the limit", MaxBrokers)
	case known && !old.Fenced:
		return b, reject.With(kerr.DuplicateBrokerRegistration, "another process is still registered as broker %d", b.ID)
	}
	b.Epoch, b.Fenced, b.ShuttingDown, b.Unregistered = d.Version, true, false, false
	b.MinISR, b.Killed, b.StartedFrom = 0, false, 0
	return b, nil
}

// register is how a broker arrives at the first feature level, at which its logs are trusted.
func (d *draft) register(b Broker) error {
	old, known := d.brokers[b.ID]
	switch {
	case known && old.Incarnation == b.Incarnation: // a retry
		return nil
	case d.Level() > FirstLevel:
		return reject.With(kerr.NotController, "the feature level has just risen; register again")
	}
	b, err := d.admit(b)
	if err != nil {
		return err
	}
	d.putBrokers(b)
	if known && old.Directory != b.Directory {
		d.forgetData(b.ID)
	}
	return nil
}

// forgetData takes a broker with a new disk out of the ISRs that it was left in. Otherwise it could
// be elected with an empty log, and the other replicas would truncate theirs to match.
func (d *draft) forgetData(id int32) {
	for t := range d.Topics() {
		for i, p := range t.Partitions {
			if len(p.Replicas) > 1 {
				p.ISR = without(p.ISR, []int32{id})
				t = d.update(t, int32(i), p)
			}
		}
	}
}

func (d *draft) readvertise(update *Broker) error {
	b, err := d.Registration(BrokerRef{update.ID, update.Epoch})
	if err != nil {
		return err
	}
	b.Endpoints, b.ReplicaAddr = update.Endpoints, update.ReplicaAddr
	if err = b.check(); err == nil {
		d.putBrokers(b)
	}
	return err
}

func (d *draft) shutDown(ref BrokerRef) error {
	b, err := d.Registration(ref)
	if err == nil {
		b.ShuttingDown = true
		d.putBrokers(b)
		d.settleAll()
	}
	return err
}

// fence takes all the brokers in one step, so that an ISR which loses every member keeps them all.
func (d *draft) fence(refs []BrokerRef) {
	var fenced []Broker
	for _, ref := range refs {
		if b, err := d.Registration(ref); err == nil {
			b.Fenced = true
			fenced = append(fenced, b)
		}
	}
	d.putBrokers(fenced...)
	d.settleAll()
}
