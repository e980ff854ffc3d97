package replica

import (
	"log/slog"
	"maps"
	"time"

	"github.com/sluice/sluice/examples/broker/internal/datadir"
)

// checkpointInterval is how far back a high watermark may fall in a crash.
const checkpointInterval = 5 * time.Second

// keepHouse does the disk work that nothing waits for.
func (m *Manager) keepHouse() {
	ticker := time.NewTicker(checkpointInterval)
	defer ticker.Stop()
	var saved map[datadir.LogName]int64
	for {
		select {
		case <-m.ctx.Done():
			return
		case <-m.trashed:
			if err := m.opts.Dir.EmptyTrash(); err != nil {
				m.complain("cannot unlink deleted logs", slog.Any("error", err))
			}
		case <-ticker.C:
			if marks := m.highWatermarks(); !maps.Equal(marks, saved) {
				if err := m.opts.Dir.SaveHighWatermarks(marks); err != nil {
					m.complain("cannot save the high watermarks", slog.Any("error", err))
					continue
				}
				saved = marks
			}
		}
	}
}

func (m *Manager) highWatermarks() map[datadir.LogName]int64 {
	marks := map[datadir.LogName]int64{}
	for p := range m.partitions() {
		if mark := p.HighWatermark(); mark > 0 {
			marks[p.name] = mark
		}
	}
	return marks
}
