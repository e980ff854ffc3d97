package quorum

import (
	"time"

	"github.com/hashicorp/raft"
)

// A Progress is how far a voter has followed the leader.
type Progress struct {
	ID int32
	// End is the last entry that it is known to hold, or 0 if it has not answered this leader.
	// Lag is how many follow that.
	End, Lag uint64
	// Heard is when it last answered this leader, and CaughtUp when it last held the whole log.
	Heard, CaughtUp time.Time
}

// A match is how much of the log of a term's leader a voter holds.
type match struct {
	term, end uint64
	caughtUp  time.Time
}

func (p *remote) matched(term, end, leaderEnd uint64) {
	next := match{term: term, end: end}
	if end >= leaderEnd {
		next.caughtUp = time.Now()
	} else if last := p.match.Load(); last != nil && last.term == term {
		next.caughtUp = last.caughtUp
	}
	p.match.Store(&next)
}

func (p *remote) progress(id int32, term, leaderEnd uint64) Progress {
	found := Progress{ID: id}
	if l := p.loyalty.Load(); l != nil && l.term == term {
		found.Heard = l.sent
	}
	if m := p.match.Load(); m != nil && m.term == term {
		found.End, found.CaughtUp = min(m.end, leaderEnd), m.caughtUp
	}
	found.Lag = leaderEnd - found.End
	return found
}

// Progress returns that of every voter, this one included, or nil if this one does not lead.
func (q *Quorum) Progress() (all []Progress) {
	if q.State() != raft.Leader {
		return nil
	}
	t, term, end, now := q.transport, q.CurrentTerm(), q.LastIndex(), time.Now()
	for _, v := range t.options.Voters {
		if v.ID == t.options.NodeID {
			all = append(all, Progress{ID: v.ID, End: end, Heard: now, CaughtUp: now})
		} else {
			all = append(all, t.peers[serverID(v.ID)].progress(v.ID, term, end))
		}
	}
	return all
}
