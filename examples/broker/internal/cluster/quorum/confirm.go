package quorum

import (
	"time"

	"github.com/hashicorp/raft"
)

// A loyalty says that a voter accepted this one as the leader of a term, at some time after sent.
type loyalty struct {
	term uint64
	sent time.Time
}

// ConfirmLeader returns nil if no other voter had been elected when it was called. Raft's
// VerifyLeader also counts a reply that was already on its way, however long that took.
func (q *Quorum) ConfirmLeader() error {
	t := q.transport
	defer t.hurry()()
	term, called := q.CurrentTerm(), time.Now()
	for {
		if err := q.VerifyLeader().Error(); err != nil {
			return err
		}
		if q.CurrentTerm() != term {
			return raft.ErrLeadershipLost
		}
		voters, loyal := t.seats().voters(), 1
		for _, v := range without(voters, t.options.NodeID) {
			if l := t.remote(v).loyalty.Load(); l != nil && l.term == term && !l.sent.Before(called) {
				loyal++
			}
		}
		if loyal > len(voters)/2 {
			return nil
		}
	}
}
