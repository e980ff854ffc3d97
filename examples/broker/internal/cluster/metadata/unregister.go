package metadata

import (
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sluice/sluice/examples/broker/internal/reject"
)

// CheckGone says why a broker cannot be unregistered, if it cannot.
func (m *Image) CheckGone(id int32) error {
	switch b, known := m.brokers[id]; {
	case !known || b.Unregistered:
		return reject.With(kerr.BrokerIDNotRegistered, "broker %d is not registered", id)
	case !b.Fenced:
		return reject.With(kerr.InvalidRequest, "broker %d is still running; stop it first", id)
	}
	return nil
}

// unregister keeps a record of the broker, and leaves its replicas as they stand. One of them may be
// the only whole copy of a partition, which must go on waiting for it and trust it if it returns.
func (d *draft) unregister(ref BrokerRef) error {
	if b := d.brokers[ref.ID]; b.Unregistered && b.Epoch == ref.Epoch { // a retry
		return nil
	}
	b, err := d.Registration(ref)
	if err == nil {
		err = d.CheckGone(ref.ID)
	}
	if err == nil {
		b.Unregistered = true
		d.putBrokers(b)
	}
	return err
}

// checkPlacement is checkReplicas for a new assignment, in which an unregistered broker has no place.
func (m *Image) checkPlacement(partition int, replicas []int32) error {
	for _, id := range replicas {
		if m.brokers[id].Unregistered {
			return reject.With(kerr.InvalidReplicaAssignment,
				"partition %d is given broker %d, which has been unregistered", partition, id)
		}
	}
	return m.checkReplicas(partition, replicas)
}
