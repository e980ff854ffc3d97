package metadata

import (
	"cmp"
	"slices"
)

const (
	// NoEpoch is the leader epoch of an empty log.
	NoEpoch = -1

	// MaxCopyEpochs is how many of its latest leader epochs a Copy lists.
	MaxCopyEpochs = 8
)

// A Mark is a place in a log: the offset after a record, and the leader epoch in which that record was written.
// Two logs that share a Mark are the same up to it.
type Mark struct {
	Epoch int32
	End   int64
}

// An EpochStart is the first offset that was written in a leader epoch.
type EpochStart struct {
	Epoch  int32
	Offset int64
}

// A Copy is what one replica says that its log holds, while the partition has no leader.
type Copy struct {
	Broker int32
	// Unreadable is set, and nothing below it, if the log cannot be opened.
	Unreadable bool `json:",omitempty"`
	// Damaged is set if some batch cannot be read, so that no follower could copy the whole log.
	Damaged bool `json:",omitempty"`

	Start, End int64        `json:",omitempty"`
	Epochs     []EpochStart `json:",omitempty"`
	// Committed is as far as the replica can vouch that records were committed.
	Committed Mark `json:",omitzero"`
}

func (c Copy) equal(d Copy) bool {
	return c.Broker == d.Broker && c.Unreadable == d.Unreadable && c.Damaged == d.Damaged &&
		c.Start == d.Start && c.End == d.End && c.Committed == d.Committed && slices.Equal(c.Epochs, d.Epochs)
}

func (c Copy) tip() Mark {
	if len(c.Epochs) == 0 {
		return Mark{Epoch: NoEpoch, End: c.End}
	}
	return Mark{Epoch: c.Epochs[len(c.Epochs)-1].Epoch, End: c.End}
}

// holds reports whether the copy has, or has had and deleted, everything up to a place in another log.
func (c Copy) holds(m Mark) bool {
	switch {
	case m.End > c.End:
		return false
	case m.End <= c.Start || m.Epoch == NoEpoch || len(c.Epochs) == 0:
		return true
	}
	for _, e := range slices.Backward(c.Epochs) {
		if e.Offset < m.End {
			return e.Epoch == m.Epoch
		}
	}
	return m.Epoch < c.Epochs[0].Epoch // too far back to tell, so only the impossible is ruled out
}

// extends goes by the epochs too, since a log that was abandoned may have deleted offsets that another has used since.
func (c Copy) extends(other Copy) bool {
	isOlder := len(c.Epochs) > 0 && c.tip().Epoch < other.tip().Epoch
	return c.End > other.End && c.holds(other.tip()) && !isOlder
}

// compareFullness orders by the latest leader epoch, and then by the end offset.
func compareFullness(a, b Copy) int {
	return cmp.Or(cmp.Compare(a.tip().Epoch, b.tip().Epoch), cmp.Compare(a.End, b.End))
}

// A Reset is an election that may have lost committed records, since no replica was known to hold them all.
type Reset struct {
	// LeaderEpoch is the one that it began, and From is where the new leader's log ended.
	LeaderEpoch int32
	From        Mark
}

// Vouched returns how much of a replica's log it may refuse to give up: its high watermark, unless that
// is left over from before the last Reset.
func (p Partition) Vouched(tipEpoch int32, highWatermark int64) int64 {
	switch {
	case tipEpoch >= p.Reset.LeaderEpoch:
		return highWatermark
	case tipEpoch == p.Reset.From.Epoch:
		return min(highWatermark, p.Reset.From.End)
	}
	return 0
}
