package replica

import (
	"errors"

	"golang.org/x/time/rate"

	"github.com/sluice/sluice/examples/broker/internal/storage/commitlog"
)

// scrubBurst is no less than the block that a log checks at once.
const scrubBurst = 1 << 20

// scrub reads once what a start did not check. A follower's log is otherwise never read, and
// damage in it would come to light only when it was the last copy.
func (m *Manager) scrub(partitions []*Partition) {
	limiter := rate.NewLimiter(rate.Limit(m.opts.ScrubRate), scrubBurst)
	for _, p := range partitions {
		if p.broken != nil {
			continue
		}
		err := p.log.Scrub(func(bytes int) error { return limiter.WaitN(m.ctx, bytes) })
		if !errors.Is(err, commitlog.ErrDamaged) { // which the log has reported itself
			p.complainOfDisk("cannot check a log", err)
		}
	}
}
