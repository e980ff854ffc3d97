package replica

import (
	"log/slog"
	"time"

	"github.com/sluice/sluice/examples/broker/internal/storage/aside"
)

const (
	// checkpointInterval is how far back a high watermark may fall in a crash.
	checkpointInterval = 5 * time.Second
	// asideInterval is how long what has been set aside may stay over its limits.
	asideInterval = time.Minute
)

// keepHouse does the disk work that nothing waits for.
func (m *Manager) keepHouse() {
	checkpoints, trims := time.Tick(checkpointInterval), time.Tick(asideInterval)
	for {
		select {
		case <-m.ctx.Done():
			return
		case <-m.trashed:
			if err := m.opts.Dir.EmptyTrash(); err != nil {
				m.complain("cannot unlink deleted logs", slog.Any("error", err))
			}
		case <-m.grown:
			m.recordRun(0)
		case <-trims:
			m.trimAside()
		case <-checkpoints:
			m.recordRun(0)
			m.checkpoint()
		}
	}
}

func (m *Manager) trimAside() {
	deleted, err := aside.Trim(m.opts.Dir.AsidePath(), m.opts.Aside, time.Now())
	for _, path := range deleted {
		m.opts.Logger.Warn("deleted records that had been set aside, to keep within the limits", "path", path)
	}
	if err != nil {
		m.complain("cannot trim what has been set aside", slog.Any("error", err))
	}
}
