package quorum

import (
	"cmp"
	"slices"
)

// A circle is whose word an unsure voter needs. It is drawn from the fullest log that the voter knows of.
//
// Whatever was decided after that log's end was first appended by one of its voters. So when all of those
// have answered, and none has more, there is no more. If one has, the circle is drawn again from that.
type circle struct {
	others []int32
	size   int // how many voters that log has
	// outsider is set if that log gives this node, with this directory, no vote. Standby is if it has no seat at all.
	outsider, standby bool
	// misfit, if set, is the founders in that log, when this voter was told of other founders.
	misfit seats
}

// redraw returns every node that the voter should keep in touch with.
func (r *recall) redraw(own standing) (contacts []Voter) {
	fullest, isOwn := own, true
	for _, a := range r.answers {
		if a.Seats != nil && !a.isBlank() && fullest.Last.before(a.Last) {
			fullest, isOwn = a.standing, false
		}
	}
	needed, known := fullest.Seats.voters(), r.known.Over(r.options.Voters)
	if isOwn { // its log may be only the start of one, from a day when there were fewer voters
		needed = append(needed, known...)
	}
	self, seated := fullest.Seats.find(r.options.NodeID)
	isThisDisk := self.Directory == "" || self.Directory == r.options.Network.Directory
	r.circle = circle{
		size: len(fullest.Seats.voters()), outsider: !isOwn && (!seated || self.Learner || !isThisDisk), standby: !seated,
	}
	for _, v := range needed {
		if v.ID != r.options.NodeID && !slices.Contains(r.others, v.ID) {
			r.others = append(r.others, v.ID)
		}
	}
	bothFounding := own.Seats != nil && !own.Seats.haveChanged() && !fullest.Seats.haveChanged()
	if seated && bothFounding && !slices.Equal(own.Seats, fullest.Seats) {
		r.misfit = fullest.Seats
	}

	candidates := slices.Clone(known)
	for _, s := range slices.Concat(own.Seats, fullest.Seats) {
		candidates = append(candidates, r.locate(s.Voter))
	}
	for _, v := range candidates {
		if v.ID != r.options.NodeID && !slices.Contains(contacts, v) {
			contacts = append(contacts, v)
		}
	}
	return contacts
}

// locate gives a founder's seat its address, if that is known.
func (r *recall) locate(v Voter) Voter {
	v.Addr = cmp.Or(v.Addr, addrOf(r.known.Over(r.options.Voters), v.ID), addrOf(r.options.Voters, v.ID))
	return v
}
