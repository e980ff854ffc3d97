package replica

import (
	"log/slog"
	"maps"
	"time"

	"github.com/sluice/sluice/examples/broker/internal/storage/aside"
	"github.com/sluice/sluice/examples/broker/internal/storage/datadir"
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
	var saved map[datadir.LogName]datadir.Watermark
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
			if marks := m.highWatermarks(); !maps.Equal(marks, saved) && m.saveHighWatermarks(marks) {
				saved = marks
			}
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

// saveHighWatermarks reports whether it could. Old ones only hide the newest records for a while.
func (m *Manager) saveHighWatermarks(marks map[datadir.LogName]datadir.Watermark) bool {
	err := m.opts.Dir.SaveHighWatermarks(marks)
	if err != nil {
		m.complain("cannot save the high watermarks", slog.Any("error", err))
	}
	return err == nil
}

func (m *Manager) highWatermarks() map[datadir.LogName]datadir.Watermark {
	marks := map[datadir.LogName]datadir.Watermark{}
	for p := range m.partitions() {
		if mark := p.watermark(); mark.Offset > 0 {
			marks[p.name] = mark
		}
	}
	return marks
}

func (p *Partition) watermark() datadir.Watermark {
	if p.broken != nil {
		return p.saved
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	return datadir.Watermark{Offset: p.highWatermark, Epoch: p.log.EpochAt(p.highWatermark - 1)}
}
