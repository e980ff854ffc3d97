package metadata

import (
	"math"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sluice/sluice/examples/broker/internal/reject"
)

// MaxReportedEpoch leaves a partition room for its elections after any epoch that a log claims.
const MaxReportedEpoch = math.MaxInt32 / 4 * 3

// Reports are what a broker has to tell the controller of its logs. Each is safe to repeat.
type Reports struct {
	Broker BrokerRef
	Logs   []LogReport `json:",omitempty"`
	// NextProducerID is above any that the broker has handed out. Only restored metadata does not know that.
	NextProducerID int64 `json:",omitempty"`
}

// A LogReport is about one replica.
type LogReport struct {
	TopicID   [16]byte
	Partition int32
	Fault     Fault `json:",omitempty"`
	// LogEpoch is that of the log's last batch, if the partition has not reached it.
	LogEpoch int32 `json:",omitempty"`

	// Copy and Objects count only while the partition is still in LeaderEpoch.
	LeaderEpoch int32
	Copy        *Copy `json:",omitempty"`
	// Objects says that the leader lacks records which this replica knows to be committed.
	Objects bool `json:",omitempty"`
}

// A Fault is what is wrong with a replica's log. The later ones are the worse.
type Fault int8

const (
	// NoFault is a log that nothing is known against.
	NoFault Fault = iota
	// Unwritable has all that it had, and can take no more.
	Unwritable
	// Short has lost its end, or may have.
	Short
	// Unreadable cannot be opened.
	Unreadable
	// Damaged holds something other than what was written.
	Damaged
)

func (f Fault) String() string {
	return [...]string{"none", "unwritable", "short", "unreadable", "damaged"}[min(max(f, NoFault), Damaged)]
}

func (f Fault) standing() standing {
	switch f {
	case Unwritable:
		return whole
	case Short, Unreadable:
		return doubtful
	default:
		return unproven
	}
}

// Heeds reports whether telling the controller of a replica's fault would change anything. A leader
// with nobody to follow it serves what it can.
func (m *Image) Heeds(p Partition, id int32, fault Fault) bool {
	switch {
	case fault == NoFault || !p.ComparesCopies():
		return false
	case p.Leader == id && fault == Damaged && slices.ContainsFunc(p.Eligible, m.active):
		return true // they may be unable to copy past the damage, and so to join the ISR
	case p.Leader == id:
		return fault == Unreadable || slices.ContainsFunc(p.ISR, func(other int32) bool { return other != id && m.active(other) })
	case p.Leader != NoLeader && p.inSync(id):
		return true
	}
	return p.standing(id) > fault.standing()
}

func (d *draft) report(r *Reports) error {
	if _, err := d.Registration(r.Broker); err != nil {
		return err
	}
	wild := func(l LogReport) bool {
		return l.LogEpoch > MaxReportedEpoch || l.Copy != nil && len(l.Copy.Epochs) > MaxCopyEpochs
	}
	if r.NextProducerID > maxProducerID || slices.ContainsFunc(r.Logs, wild) {
		return reject.With(kerr.InvalidRequest, "a report has an impossible producer id or leader epoch, or too many epochs")
	}
	d.nextProducerID = max(d.nextProducerID, r.NextProducerID)
	for _, l := range r.Logs {
		t, p, err := d.partition(l.TopicID, l.Partition)
		if err == nil && slices.Contains(p.Replicas, r.Broker.ID) { // otherwise it has just been moved or deleted
			d.reportLog(t, r.Broker.ID, l)
		}
	}
	return nil
}

func (d *draft) reportLog(t *Topic, from int32, l LogReport) {
	p := t.Partitions[l.Partition]
	current := l.LeaderEpoch == p.LeaderEpoch
	if l.LogEpoch > p.LeaderEpoch { // or new records would be taken for older ones, and cut
		p.LeaderEpoch = l.LogEpoch + 1
		p.PartitionEpoch++
		t = d.edit(t)
		t.Partitions[l.Partition] = p
	}
	if d.Heeds(p, from, l.Fault) {
		p = p.demoted(from, l.Fault.standing())
	}
	switch {
	case !current || !p.ComparesCopies():
	case p.Leader == NoLeader && l.Copy != nil:
		reported := *l.Copy
		reported.Broker = from
		p.Copies = append(p.copiesExcept(from), reported)
	case p.Leader != NoLeader && p.Leader != from && l.Objects && d.active(from):
		p = p.demoted(p.Leader, unproven)
		p.Leader = NoLeader
	}
	d.update(t, l.Partition, d.settled(p, d.rulesFor(t)))
}

// CopyOf returns what a replica has reported since the partition lost its leader.
func (p Partition) CopyOf(id int32) (_ Copy, found bool) {
	i := slices.IndexFunc(p.Copies, func(c Copy) bool { return c.Broker == id })
	if i < 0 {
		return Copy{}, false
	}
	return p.Copies[i], true
}

func (p Partition) copiesExcept(id int32) []Copy {
	return slices.DeleteFunc(slices.Clone(p.Copies), func(c Copy) bool { return c.Broker == id })
}

func (p Partition) copiesOn(replicas []int32) []Copy {
	return slices.DeleteFunc(slices.Clone(p.Copies), func(c Copy) bool { return !slices.Contains(replicas, c.Broker) })
}
