package quorum

import (
	"time"

	"github.com/hashicorp/raft"
)

// A Progress is how far a voter has followed the leader.
type Progress struct {
	ID              int32
	Addr, Directory string
	// Learner is set until it has caught up and been given its vote.
	Learner bool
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

func (p *remote) progress(term, leaderEnd uint64) (found Progress) {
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
	for _, s := range t.seats() {
		p := Progress{End: end, Heard: now, CaughtUp: now}
		if s.ID != t.options.NodeID {
			p = t.remote(s.Voter).progress(term, end)
		}
		p.ID, p.Addr, p.Directory, p.Learner = s.ID, t.locate(s.Voter).Addr, s.Directory, s.Learner
		all = append(all, p)
	}
	return all
}
