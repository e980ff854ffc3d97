package quorum

import (
	"slices"
)

// A Roster is the voters, as the controller tells every node.
type Roster struct {
	Voters []Voter
	// Changed is set once the voters have been changed. The settings then no longer say who or where they are.
	Changed bool `json:",omitempty"`
}

// Equal reports whether two rosters say the same.
func (r Roster) Equal(other Roster) bool {
	return r.Changed == other.Changed && slices.Equal(r.Voters, other.Voters)
}

// Over returns the voters that a node goes by, given those in its settings.
func (r Roster) Over(given []Voter) []Voter {
	switch {
	case r.Voters == nil:
		return given
	case r.Changed:
		return r.Voters
	}
	voters := slices.Clone(r.Voters)
	for i, v := range voters {
		if addr := addrOf(given, v.ID); addr != "" { // each node may have its own way to a founder
			voters[i].Addr = addr
		}
	}
	return voters
}

func addrOf(voters []Voter, id int32) string {
	for _, v := range voters {
		if v.ID == id {
			return v.Addr
		}
	}
	return ""
}

// Learn tells the voter what its node has heard from the controller. That is how one that is new, or
// has missed a change, comes to know whom to listen to.
func (q *Quorum) Learn(r Roster) {
	q.transport.guard.learn(r)
	q.transport.regroup()
}

// Roster returns the voters that this one's log names, or else those that it has heard of.
func (q *Quorum) Roster() Roster {
	t := q.transport
	all := t.seats()
	if heard := t.guard.roster(); all == nil || heard.Changed && !all.haveChanged() {
		return heard
	}
	r := Roster{Voters: all.voters(), Changed: all.haveChanged()}
	for i, v := range r.Voters {
		r.Voters[i] = t.locate(v)
	}
	if all.areOnly(t.options.NodeID) && !r.Changed {
		r.Voters[0].Addr = t.ownAddr()
	}
	return r
}

// seats returns those of the latest configuration, committed or not, which is what Raft goes by.
func (t *transport) seats() seats {
	r := t.raft.Load()
	if r == nil {
		return nil
	}
	all, _ := seatsOf(r.GetConfiguration().Configuration()) // it was checked before it was stored, or is empty
	return all
}

// locate gives a founder's seat its address, if that is known.
func (t *transport) locate(v Voter) Voter {
	t.guard.mu.Lock()
	defer t.guard.mu.Unlock()
	return t.guard.locate(v)
}

// ownAddr is where a lone voter is, whatever its log says.
func (t *transport) ownAddr() string {
	if t.options.Addr == nil {
		return addrOf(t.options.Voters, t.options.NodeID)
	}
	return t.options.Addr()
}
