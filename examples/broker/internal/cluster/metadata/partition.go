package metadata

import "slices"

// NoLeader is the Leader of a partition that is offline.
const NoLeader = -1

// A Partition has its preferred leader first in Replicas. LeaderEpoch rises when Leader changes or a
// replica is removed, and PartitionEpoch on every change.
type Partition struct {
	Replicas, ISR []int32
	// During a reassignment Replicas is the target followed by Removing, and Adding is those that
	// were not there when it began. One that a replaced reassignment had added can be in both.
	Adding, Removing                    []int32 `json:",omitempty"`
	Leader, LeaderEpoch, PartitionEpoch int32

	// The rest is zero below SecondLevel. Nothing is committed while the ISR has fewer than MinISR.
	MinISR int `json:",omitempty"`
	// Eligible replicas have left the ISR since the last commit, so they too have every committed
	// record. Doubtful ones did, and may have lost some since.
	Eligible, Doubtful []int32 `json:",omitempty"`
	// Unheard are those of them that were down when the leader was chosen, and that get a new
	// comparison if they return before anything is committed.
	Unheard []int32 `json:",omitempty"`
	// Copies gather while there is no leader.
	Copies []Copy `json:",omitempty"`
	Reset  Reset  `json:",omitzero"`
	// CopyRate is that of the reassignment under way. It ends with it, so no throttle is ever left behind.
	CopyRate int64 `json:",omitempty"`
}

// ComparesCopies reports whether, once no member of the ISR is left running, its replicas' reports choose the leader.
func (p Partition) ComparesCopies() bool {
	return p.MinISR > 0 && (len(p.Replicas) > 1 || len(p.ISR) == 0)
}

func (p Partition) inSync(id int32) bool { return slices.Contains(p.ISR, id) }

func (p Partition) equal(q Partition) bool {
	return p.Leader == q.Leader && slices.Equal(p.ISR, q.ISR) && slices.Equal(p.Replicas, q.Replicas) &&
		slices.Equal(p.Adding, q.Adding) && slices.Equal(p.Removing, q.Removing) && p.CopyRate == q.CopyRate &&
		p.MinISR == q.MinISR && slices.Equal(p.Eligible, q.Eligible) && slices.Equal(p.Doubtful, q.Doubtful) &&
		slices.Equal(p.Unheard, q.Unheard) && slices.EqualFunc(p.Copies, q.Copies, Copy.equal)
}

// succeededBy returns next with the epochs that follow p's. The new leader epoch after a removal
// keeps that replica's late fetches from counting, should it be added again.
func (p Partition) succeededBy(next Partition) Partition {
	next.LeaderEpoch, next.PartitionEpoch = p.LeaderEpoch, p.PartitionEpoch+1
	if next.Leader != p.Leader || slices.ContainsFunc(p.Replicas, func(id int32) bool { return !slices.Contains(next.Replicas, id) }) {
		next.LeaderEpoch++
	}
	return next
}

// filter returns ids itself if it keeps them all, and nil if it keeps none.
func filter(ids []int32, keep func(int32) bool) []int32 {
	drop := func(id int32) bool { return !keep(id) }
	switch {
	case !slices.ContainsFunc(ids, keep):
		return nil
	case !slices.ContainsFunc(ids, drop):
		return ids
	}
	return slices.DeleteFunc(slices.Clone(ids), drop)
}

func without(ids, unwanted []int32) []int32 {
	return filter(ids, func(id int32) bool { return !slices.Contains(unwanted, id) })
}

func first(ids []int32, wanted func(int32) bool) int32 {
	if i := slices.IndexFunc(ids, wanted); i >= 0 {
		return ids[i]
	}
	return NoLeader
}
