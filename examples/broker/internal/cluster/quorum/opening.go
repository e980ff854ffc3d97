package quorum

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/hashicorp/raft"
)

// storedStanding returns where the log ends, and its latest seats, before Raft has started.
func storedStanding(snapshots snapshotStore) (own standing, _ error) {
	stored, err := snapshots.List()
	if err != nil {
		return own, err
	}
	if len(stored) > 0 {
		own.Last = position{stored[0].Term, stored[0].Index}
		own.Seats, _ = seatsOf(stored[0].Configuration) // it has been checked
	}
	last, err := snapshots.log.LastIndex()
	for index, covered := last, own.Last.Index; err == nil && index > covered; index-- {
		var entry raft.Log
		err = snapshots.log.GetLog(index, &entry)
		own.Last = later(own.Last, position{entry.Term, entry.Index})
		if err == nil && entry.Type == raft.LogConfiguration {
			own.Seats, err = decodeSeats(entry.Data)
			break
		}
	}
	return own, err
}

// mayFound reports whether the settings make this node one of a new cluster's first voters.
func (o *Options) mayFound() bool {
	_, named := foundingSeats(o.Voters).find(o.NodeID)
	return named && o.Known.Voters == nil
}

// isAlone reports whether the node has been told of no other voter.
func (o *Options) isAlone() bool { return len(o.Known.Over(o.Voters)) == 1 && o.others() == nil }

func (o *Options) others() (others []Voter) {
	return append(others, without(o.Known.Over(o.Voters), o.NodeID)...)
}

// bootstrap gives a founder's empty directory its first entry. A voter that has no other is new, or has
// lost all that it had.
func (q *Quorum) bootstrap(config *raft.Config, stable raft.StableStore, snapshots snapshotStore) error {
	t, o := q.transport, q.transport.options
	own, err := storedStanding(snapshots)
	if err != nil || !own.isBlank() {
		return err
	}
	switch {
	case o.isAlone() && !o.mayFound():
		return errors.New("it is empty, and this was its cluster's only voter; restore the data directory from a backup")
	case o.isAlone() && o.NeverFound:
		return errors.New("it is empty, and founding a new cluster is forbidden")
	}
	if err := t.guard.forget(""); err != nil || !o.mayFound() {
		return err
	}
	err = raft.BootstrapCluster(config, snapshots.log, stable, snapshots, t, foundingSeats(o.Voters).configuration())
	if errors.Is(err, raft.ErrCantBootstrap) {
		return nil
	}
	return err
}

// checkFounders refuses settings that try to change the voters. Once those have been changed in the
// proper way, the settings are only where to look first.
func (o *Options) checkFounders(own standing) error {
	given := foundingSeats(o.Voters)
	_, seated := own.Seats.find(o.NodeID)
	switch {
	case given == nil, own.Seats == nil, slices.Equal(given, own.Seats), o.Known.Changed, own.Seats.haveChanged():
		return nil
	case !own.isBlank() && (own.Unsure || !seated): // it has copied only the start of the log
		return nil
	}
	return fmt.Errorf("it was made for the voters %v, not %v; start it with those, and change them with "+
		"the metadata-quorum tool", own.Seats, given)
}

// checkStillAlone refuses a lone voter's log that is a copy from before its cluster grew. It needs
// nobody's vote, so nothing else would keep it from leading a second cluster.
func (o *Options) checkStillAlone(own standing) error {
	if !own.Seats.areOnly(o.NodeID) || own.Unsure && o.others() != nil { // that one will hear from them first
		return nil
	}
	nodes := o.others()
	for _, addr := range o.Seeds {
		nodes = append(nodes, Voter{ID: -1, Addr: addr})
	}
	for at, found := range o.probe(context.Background(), nodes) {
		self, seated := found.Seats.find(o.NodeID)
		isAhead := found.err == nil && found.Generation >= own.Generation && own.Last.before(found.Last)
		if isAhead && seated && self.Directory == o.Network.Directory {
			return fmt.Errorf("it is from when this was the only voter, and the node at %s has a later one, with the "+
				"voters %v; start this node with an empty directory", at.Addr, found.Seats)
		}
	}
	return nil
}

// mustNotElectItself is so of an unsure voter whose log, as far as it has that, names no other. Its
// election would take no message that the guard could stop.
func (t *transport) mustNotElectItself(all seats) bool {
	return all.areOnly(t.options.NodeID) && t.guard.isUnsure()
}

// A vetoedStore refuses such a voter its own vote.
type vetoedStore struct {
	raft.StableStore
	transport *transport
}

func (s vetoedStore) SetUint64(key []byte, value uint64) error {
	if string(key) == voteTermKey && s.transport.mustNotElectItself(s.transport.seats()) {
		return errUnsure
	}
	return s.StableStore.SetUint64(key, value)
}

// IsAlone reports whether this is its cluster's only voter.
func (q *Quorum) IsAlone() bool { return q.transport.votesAlone() }

func (t *transport) votesAlone() bool {
	return t.seats().areOnly(t.options.NodeID) && !t.guard.isUnsure()
}

// electIfAlone spares a lone voter the election timeout.
func (t *transport) electIfAlone() {
	if t.votesAlone() {
		call := raft.RPC{Command: &raft.TimeoutNowRequest{RPCHeader: t.options.header()}}
		_, _ = deliver[raft.TimeoutNowResponse](t.ctx, t, call) // or the timeout does it
	}
}
