package handlers

import (
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/requestchannel"
)

const flushInterval = time.Millisecond

// flusher writes the replies that a worker is holding back, to join them into one write, if the
// handler behind them turns out to be slow. It sleeps unless requests are being pipelined.
type flusher struct {
	ticking atomic.Bool
	start   chan struct{}
}

// watch is called before w runs more of a connection's code with replies unwritten.
func (f *flusher) watch(w *worker, pipe *requestchannel.Conn) {
	if w.holding.Load() != pipe {
		w.holding.Store(pipe)
	}
	if !f.ticking.Load() && !f.ticking.Swap(true) {
		f.start <- struct{}{}
	}
}

func (f *flusher) run(appendWorkers func([]*worker) []*worker, stop <-chan struct{}) {
	var workers []*worker
	for {
		select {
		case <-f.start:
		case <-stop:
			return
		}
		time.Sleep(flushInterval)
		f.ticking.Store(false) // first, so that replies held from here on start another tick
		workers = appendWorkers(workers[:0])
		for _, w := range workers {
			if pipe := w.holding.Load(); pipe != nil {
				pipe.FlushBytes()
			}
		}
	}
}
