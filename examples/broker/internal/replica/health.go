package replica

import (
	"log/slog"
	"math"
	"sync"
	"time"

	"github.com/sluice/sluice/examples/broker/internal/cluster/metadata"
	"github.com/sluice/sluice/examples/broker/internal/storage/commitlog"
)

const (
	// keepAll is the offset at which a repair cuts nothing.
	keepAll = math.MaxInt64

	// restAfterFault keeps a replica that has left the ISR for its disk's sake from rejoining at once.
	restAfterFault = 2 * time.Second
)

// health is what is wrong with a replica's log. Its lock is taken last, so the log can report from anywhere.
type health struct {
	mu sync.Mutex
	// passing is forgotten once the controller knows. lasting stays until the log has been repaired.
	passing, lasting metadata.Fault
	keepBelow        int64
	restUntil        time.Time
}

func (h *health) notice(fault metadata.Fault) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.passing = max(h.passing, fault)
}

// suffer reports whether the fault is news.
func (h *health) suffer(fault metadata.Fault, keepBelow int64) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	isNews := fault > h.lasting
	h.lasting, h.keepBelow = max(h.lasting, fault), min(h.keepBelow, keepBelow)
	return isNews
}

// take returns the worst fault, and forgets the passing one.
func (h *health) take() metadata.Fault {
	h.mu.Lock()
	defer h.mu.Unlock()
	worst := max(h.passing, h.lasting)
	h.passing = metadata.NoFault
	return worst
}

func (h *health) isWell() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return max(h.passing, h.lasting) == metadata.NoFault
}

// isDamaged reports whether the log has a batch that cannot be read.
func (h *health) isDamaged() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.lasting == metadata.Damaged
}

func (h *health) repairNeeded() (needed bool, keepBelow int64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.lasting != metadata.NoFault, h.keepBelow
}

func (h *health) rest(until time.Time) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.restUntil = until
}

// restingUntil is when the replica may fetch again.
func (h *health) restingUntil() time.Time {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.restUntil
}

// troubled is the log's [commitlog.Config.OnTrouble].
func (p *Partition) troubled(t commitlog.Trouble) {
	p.m.logFaults.Add(1)
	isNews := false
	switch t.Kind {
	case commitlog.WriteFailed:
		p.health.notice(metadata.Unwritable)
	case commitlog.Stopped:
		isNews = p.health.suffer(metadata.Short, t.GoodBelow)
	case commitlog.Corrupted:
		isNews = p.health.suffer(metadata.Damaged, t.GoodBelow)
	}
	if isNews {
		p.m.complain("a log needs repair", slog.String("partition", p.String()), slog.Any("error", t.Cause))
	}
	p.m.reports.add(p)
}
