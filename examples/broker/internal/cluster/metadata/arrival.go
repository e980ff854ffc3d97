package metadata

import (
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sluice/sluice/examples/broker/internal/reject"
)

// An Arrival is a broker's registration, with what its process knows of the one before.
type Arrival struct {
	Broker
	Past Past
	// DefaultMinISR is its setting for topics that have no min.insync.replicas.
	DefaultMinISR int
	// AcceptsOlder is the operator's word that the metadata has been restored on purpose.
	AcceptsOlder bool `json:",omitempty"`
}

// A Past is what a data directory says of the last process to serve from it.
type Past struct {
	// BrokerEpoch is 0 if the directory does not say.
	BrokerEpoch int64
	// Changes and Era are those of the last Image that the process recorded.
	Changes int64
	Era     int64 `json:",omitempty"`
	Stop    Stop
}

// A Stop is how a process ended.
type Stop int8

const (
	// Copied is a directory that was copied from under a process, or after an unclean stop, and so may be of any age.
	Copied Stop = iota
	// Rebooted has lost whatever was not synced.
	Rebooted
	// Killed left all that it wrote with the operating system.
	Killed
	// Clean flushed every log.
	Clean
)

func (s Stop) String() string {
	return [...]string{"unknown", "machine restarted", "killed", "clean"}[min(max(s, Copied), Clean)]
}

// NextProducerID is the first that no broker has been given.
func (m *Image) NextProducerID() int64 { return m.nextProducerID }

// DefaultMinISR is the cluster's min.insync.replicas for topics that have none, or 0 at the first feature level.
func (m *Image) DefaultMinISR() int { return m.defaultRules().minISR }

// CheckAge refuses a broker whose directory has seen changes that this metadata has forgotten.
func (m *Image) CheckAge(a *Arrival) error {
	if a.AcceptsOlder || a.Past.BrokerEpoch <= m.brokers[a.ID].Epoch && !m.Forgets(a.Past.Changes, a.Past.Era) {
		return nil
	}
	return ErrOlderThanLogs
}

// ErrOlderThanLogs says what to do about metadata that has gone back in time.
var ErrOlderThanLogs = reject.With(kerr.InvalidRegistration,
	"the cluster's metadata is older than this node's logs, as when metadata/ has been put back from a copy; "+
		"restore the newer metadata if it exists, or else start once with metadata.accept.older=true, "+
		"which sets aside the logs of topics that the metadata does not know")

// arrive is register, and also judges the broker's logs by its past.
func (d *draft) arrive(a *Arrival) error {
	old, known := d.brokers[a.ID]
	if known && old.Incarnation == a.Incarnation { // a retry
		return nil
	}
	if err := d.CheckAge(a); err != nil {
		return err
	}
	b, err := d.admit(a.Broker)
	if err != nil {
		return err
	}
	b.MinISR, b.Killed = a.DefaultMinISR, a.Past.Stop == Killed
	most := a.standingAfter(old)
	if d.Forgets(a.Past.Changes, a.Past.Era) { // its ISRs have been forgotten
		most = unproven
	}
	if most > unproven {
		b.StartedFrom = a.Past.BrokerEpoch
	}
	d.putBrokers(b)
	for t := range d.Topics() {
		for i, p := range t.Partitions {
			if p.ComparesCopies() && p.awaits(b.ID) {
				t = d.update(t, int32(i), p.returnedTo(b.ID, most))
			}
		}
	}
	return nil
}

// standingAfter goes by the broker epoch, since a restored directory brings its clean marker with it.
func (a *Arrival) standingAfter(old Broker) standing {
	past := a.Past
	interrupted := past.BrokerEpoch != 0 && past.BrokerEpoch == old.StartedFrom
	switch {
	case a.Directory != old.Directory || past.Stop == Copied:
		return unproven
	case past.BrokerEpoch != old.Epoch && !interrupted:
		return unproven
	case past.Stop == Clean || past.Stop == Killed && !interrupted:
		return whole
	}
	return doubtful // an interrupted start may have cut a log, and never said so
}

// awaits reports whether the partition counts on anything that a replica's last process did or said.
func (p Partition) awaits(id int32) bool {
	_, reported := p.CopyOf(id)
	return reported || p.standing(id) > unproven
}

func (p Partition) returnedTo(id int32, most standing) Partition {
	p.Copies = p.copiesExcept(id)
	if most < whole {
		p = p.demoted(id, most)
	}
	return p
}

// unfence lets a broker that has caught up lead and join ISRs.
func (d *draft) unfence(ref BrokerRef) error {
	b, err := d.Registration(ref)
	if err != nil {
		return err
	}
	b.Fenced, b.StartedFrom = b.Fenced && b.ShuttingDown, 0
	d.putBrokers(b)
	d.agreeOnMinISR()
	d.settleAll()
	return nil
}

// agreeOnMinISR takes the strictest default of the brokers that are up. It is not called when one
// goes down, so that a failure never weakens it.
func (d *draft) agreeOnMinISR() {
	if d.Level() < SecondLevel {
		return
	}
	d.defaultMinISR = 1
	for _, b := range d.brokers {
		if !b.Fenced {
			d.defaultMinISR = max(d.defaultMinISR, b.MinISR)
		}
	}
}
