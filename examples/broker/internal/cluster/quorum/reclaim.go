package quorum

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/hashicorp/raft"
)

// reclaimedTerms puts a recovered log's terms beyond any that the lost voters may have reached without it.
const reclaimedTerms = 1000

// Reclaim makes a stopped voter the only one, when those listed are gone for good and the rest cannot
// elect a leader. Whatever only they held is lost. It returns the roster that the node must keep.
//
// It begins a new generation. A voter of an earlier one stops taking part as soon as it hears of that.
func Reclaim(ctx context.Context, o Options, gone []int32) (_ Roster, err error) {
	q := newQuorum(&o, nil)
	defer func() { err = errors.Join(err, q.Close()) }()
	t := q.transport
	stable, snapshots, err := q.openStores()
	if err != nil {
		return Roster{}, err
	}
	if err := snapshots.alignWithNewest(); err != nil {
		return Roster{}, err
	}
	own, err := storedStanding(snapshots)
	if err != nil {
		return Roster{}, err
	}
	own = t.guard.complete(own)
	if err := q.checkLost(ctx, own, gone); err != nil {
		return Roster{}, err
	}
	old, _ := own.Seats.find(o.NodeID)
	self := Voter{ID: o.NodeID, Addr: cmp.Or(t.ownAddr(), t.locate(old.Voter).Addr), Directory: o.Network.Directory}
	if self.Addr == "" || CheckVoter(self) != nil {
		return Roster{}, fmt.Errorf("this voter has no usable address: %.300q", self.Addr)
	}
	term := max(t.disk.savedTerm(), t.guard.Barred, t.guard.Lost.Term) + reclaimedTerms
	t.guard.memory = memory{Generation: term, Seen: map[raft.ServerID]position{}}
	err = cmp.Or(stable.SetUint64([]byte(termKey), term), t.guard.save())
	if err == nil {
		data := raft.EncodeConfiguration(seats{{Voter: self}}.configuration())
		err = snapshots.log.StoreLog(&raft.Log{Index: own.Last.Index + 1, Term: term, Type: raft.LogConfiguration, Data: data})
	}
	return Roster{Voters: []Voter{self}, Changed: true}, err
}

// checkLost holds the operator's word against what each other voter says now.
func (q *Quorum) checkLost(ctx context.Context, own standing, gone []int32) error {
	t := q.transport
	if own.isBlank() {
		return errors.New("this node has no copy of the metadata")
	}
	var others []Voter
	// The node may have heard of later voters than its log has, as one that was removed goes on doing.
	for _, v := range without(slices.Concat(own.Seats.voters(), t.options.Known.Voters), t.options.NodeID) {
		if !includes(others, v.ID) {
			others = append(others, t.locate(v))
		}
	}
	for _, id := range gone {
		if !includes(others, id) {
			return fmt.Errorf("node %d is not one of the other voters; this log has the voters %v", id, own.Seats)
		}
	}
	findings, able := t.options.probe(ctx, others), 0
	if _, seated := own.Seats.find(t.options.NodeID); seated && !own.Unsure {
		able++
	}
	for _, v := range others {
		switch found, isGone := findings[v], slices.Contains(gone, v.ID); {
		case found.err != nil && !isGone:
			return fmt.Errorf("voter %d is not listed as gone, and does not answer: %w", v.ID, found.err)
		case found.err != nil:
		case isGone && !found.isBlank():
			return fmt.Errorf("voter %d is listed as gone, and answers at %s", v.ID, v.Addr)
		case own.Last.before(found.Last):
			return fmt.Errorf("voter %d has a fuller log, so recover that one instead", v.ID)
		case found.canVote() && includes(own.Seats.voters(), v.ID):
			able++
		}
	}
	if able > len(own.Seats.voters())/2 {
		return errors.New("a majority is left; start this node, and remove the others with the metadata-quorum tool")
	}
	return nil
}

func includes(voters []Voter, id int32) bool {
	return slices.ContainsFunc(voters, func(v Voter) bool { return v.ID == id })
}
