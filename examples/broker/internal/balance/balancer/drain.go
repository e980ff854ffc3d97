package balancer

import (
	"errors"
	"fmt"
)

// ErrRackSharing is wrapped by the error for a drain that needs [Options.AllowRackSharing].
var ErrRackSharing = errors.New("would be spread over racks less well")

// drain empties the brokers that ask for it, whatever the cost. The search may then send their
// replicas elsewhere, but never back.
func (l *Layout) drain(o *Options) error {
	for r, from := range l.broker {
		if !l.Brokers[from].Drain {
			continue
		}
		p, id := l.partition[r], l.Brokers[from].ID
		if l.pinned[p] != "" {
			return fmt.Errorf("cannot drain broker %d: %v %s", id, &l.Partitions[p], l.pinned[p])
		}
		to := l.bestPlace(r)
		if to == none {
			return fmt.Errorf("cannot drain broker %d: %v has %d replicas, and %d brokers would be left", id, &l.Partitions[p], len(l.Holders(p)), len(l.open))
		}
		l.move(r, to)
	}
	for p, s := range l.spread {
		if s.worseThan(l.allowed[p]) {
			if !o.AllowRackSharing {
				return fmt.Errorf("cannot drain: %v %w", &l.Partitions[p], ErrRackSharing)
			}
			l.allowed[p] = s
		}
	}
	if l.copies > o.MaxMoves {
		return fmt.Errorf("cannot drain: it takes %d moves and the limit is %d", l.copies, o.MaxMoves)
	}
	return nil
}
