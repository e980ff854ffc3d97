package replica

import (
	"log/slog"

	"github.com/sluice/sluice/examples/broker/internal/storage/datadir"
)

// watermarks are the high watermarks above zero, as of the last checkpoint. Only keepHouse uses them, and then Close.
type watermarks struct {
	byLog  map[datadir.LogName]datadir.Watermark
	stored bool
}

// setHighWatermark needs mu.
func (p *Partition) setHighWatermark(offset int64) {
	if offset != p.highWatermark && !p.unsaved {
		p.unsaved = true
		p.m.unsaved.add(p)
	}
	p.highWatermark = offset
	p.log.SetHighWatermark(offset)
}

// checkpoint stores the high watermarks if any has moved. Old ones only hide the newest records for a while.
func (m *Manager) checkpoint() {
	m.updateMarks()
	if m.marks.stored {
		return
	}
	err := m.opts.Dir.SaveHighWatermarks(m.marks.byLog)
	if err != nil {
		m.complain("cannot save the high watermarks", slog.Any("error", err))
	}
	m.marks.stored = err == nil
}

func (m *Manager) updateMarks() {
	m.publishMu.Lock()
	defer m.publishMu.Unlock()
	for _, p := range m.unsaved.take() {
		p.mu.Lock()
		p.unsaved = false
		p.mu.Unlock()
		var mark datadir.Watermark
		// It may have been deleted, or have a successor.
		if current := m.held.Load().topics.Get(p.topicID).replica(p.index); current != nil {
			mark = current.watermark()
		}
		m.marks.put(p.name, mark)
	}
}

func (w *watermarks) put(name datadir.LogName, mark datadir.Watermark) {
	old, had := w.byLog[name]
	switch {
	case mark.Offset > 0 && mark != old:
		w.byLog[name], w.stored = mark, false
	case mark.Offset <= 0 && had:
		delete(w.byLog, name)
		w.stored = false
	}
}

func (p *Partition) watermark() datadir.Watermark {
	if p.broken != nil {
		return p.saved
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	return datadir.Watermark{Offset: p.highWatermark, Epoch: p.log.EpochAt(p.highWatermark - 1)}
}
