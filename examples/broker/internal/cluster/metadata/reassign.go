package metadata

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sluice/sluice/examples/broker/internal/reject"
)

// A Reassignment moves a partition to other brokers (KIP-455), in place of any move under way.
type Reassignment struct {
	TopicID   [16]byte
	Partition int32
	// Target is the replicas to end with, or nil to cancel.
	Target []int32
	// KeepReplicationFactor refuses a Target of another size (KIP-860).
	KeepReplicationFactor bool `json:",omitempty"`
	// CopyRate, if positive, is the bytes a second that a broker may send, and fetch, for all the replicas
	// that moves with a rate are adding. It needs SecondLevel.
	CopyRate int64 `json:",omitempty"`
	// OnlyRate gives CopyRate to the move under way, if that has a rate, and changes nothing else. It needs SecondLevel.
	OnlyRate bool `json:",omitempty"`
}

func (r Reassignment) isLimited() bool { return r.CopyRate != 0 || r.OnlyRate }

var (
	errNotReassigning = reject.With(kerr.NoReassignmentInProgress, "the partition is not being reassigned")
	errUncleanCancel  = reject.With(kerr.InvalidReplicaAssignment, "only the new replicas are in sync, so cancelling would lose records")
)

// Reassigning reports whether the partition is on its way to other brokers.
func (p Partition) Reassigning() bool { return len(p.Adding)+len(p.Removing) > 0 }

// Target returns the replicas that the partition will have once any reassignment is complete.
func (p Partition) Target() []int32 { return without(p.Replicas, p.Removing) }

// Original returns the replicas that the partition would have if any reassignment were cancelled.
func (p Partition) Original() []int32 { return without(p.Replicas, p.Adding) }

func (d *draft) reassign(r Reassignment) error {
	t, p, err := d.partition(r.TopicID, r.Partition)
	if err != nil {
		return err
	}
	var next Partition
	switch {
	case r.OnlyRate && p.CopyRate == 0: // the move has ended, or an operator has replaced it
		return nil
	case r.OnlyRate:
		next = p
		next.CopyRate = max(r.CopyRate, 0)
	case r.Target == nil:
		next, err = d.cancelled(p, d.rulesFor(t).unclean)
	default:
		next, err = d.retargeted(p, r)
	}
	if err == nil {
		d.update(t, r.Partition, d.settled(next, d.rulesFor(t)))
	}
	return err
}

func (m *Image) retargeted(p Partition, r Reassignment) (Partition, error) {
	if err := m.checkPlacement(int(r.Partition), r.Target); err != nil {
		return p, err
	}
	if now := len(p.Target()); r.KeepReplicationFactor && len(r.Target) != now {
		return p, reject.With(kerr.InvalidReplicationFactor, "the replication factor would change from %d to %d", now, len(r.Target))
	}
	// A replica that an earlier move was adding goes at once, unless the ISR has come to count on it.
	original := p.Original()
	p.Removing = filter(without(p.Replicas, r.Target), func(id int32) bool {
		return slices.Contains(original, id) || p.standing(id) > unproven
	})
	p.Replicas = slices.Concat(r.Target, p.Removing)
	p.Adding, p.CopyRate = without(p.Replicas, original), 0
	if p.Adding != nil {
		p.CopyRate = max(r.CopyRate, 0)
	}
	p.Copies = p.copiesOn(p.Replicas)
	return p, nil
}

func (m *Image) cancelled(p Partition, unclean bool) (Partition, error) {
	if !p.Reassigning() {
		return p, errNotReassigning
	}
	next := p.confinedTo(p.Original())
	loses := len(next.ISR) == 0 && len(p.ISR) > 0 || next.bestStanding() < p.bestStanding()
	if p.Leader == NoLeader && p.ComparesCopies() && next.bestStanding() < whole {
		loses = true // an added replica may turn out to hold the most
	}
	if loses && (!unclean || !slices.ContainsFunc(next.Replicas, m.active)) {
		return p, errUncleanCancel
	}
	if p.Leader != NoLeader && next.Leader == NoLeader { // the leader was an added replica
		next.Leader = first(next.Replicas, func(id int32) bool { return next.inSync(id) && m.active(id) })
	}
	return next, nil
}

// canComplete waits for the whole target, so that a move never leaves fewer copies than it was asked for.
func (m *Image) canComplete(p Partition) bool {
	return p.Reassigning() && !slices.ContainsFunc(p.Target(), func(id int32) bool { return !p.inSync(id) || !m.active(id) })
}

// confinedTo ends a reassignment. It leaves no leader if that is not among the replicas.
func (p Partition) confinedTo(replicas []int32) Partition {
	p.Replicas, p.Adding, p.Removing, p.CopyRate = replicas, nil, nil, 0
	stays := func(id int32) bool { return slices.Contains(replicas, id) }
	p.ISR, p.Eligible = filter(p.ISR, stays), filter(p.Eligible, stays)
	p.Doubtful, p.Unheard = filter(p.Doubtful, stays), filter(p.Unheard, stays)
	p.Copies = p.copiesOn(replicas)
	if !slices.Contains(replicas, p.Leader) {
		p.Leader = NoLeader
	}
	return p
}
