package requestchannel

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
)

// Each reason has its own allowance of log lines, so that a flood of one cannot hide another.
const (
	logLinesPerSecond = 1
	logBurst          = 10
)

// tally counts the closes for one reason and rations their log lines.
type tally struct {
	closes     atomic.Int64
	unreported atomic.Int64
	limiter    *rate.Limiter
}

// Report logs a fault, unless its reason has used up its allowance of lines. It never waits for the log.
func (ch *Channel) Report(reason Reason, message string, attrs ...slog.Attr) {
	ch.report(&ch.tallies[reason], reason.level(), message, attrs)
}

// Warn is Report for something that closes no connection.
func (ch *Channel) Warn(message string, attrs ...slog.Attr) {
	ch.report(&ch.warnings, slog.LevelWarn, message, attrs)
}

func (ch *Channel) report(t *tally, level slog.Level, message string, attrs []slog.Attr) {
	if !ch.log.handler.Enabled(context.Background(), level) {
		return
	}
	if !t.limiter.Allow() {
		t.unreported.Add(1)
		return
	}
	line := slog.NewRecord(time.Now(), level, message, 0)
	line.AddAttrs(attrs...)
	suppressed := t.unreported.Swap(0)
	if suppressed > 0 {
		line.AddAttrs(slog.Int64("suppressed", suppressed))
	}
	if !ch.log.add(line) {
		t.unreported.Add(suppressed + 1)
	}
}

// ObserveCloses has RecordClose call observe too. Call it before there is any connection.
func (ch *Channel) ObserveCloses(observe func(Peer, Reason, error)) { ch.onClose = observe }

// RecordClose counts and logs the end of a connection. The cause may be nil.
func (ch *Channel) RecordClose(peer Peer, reason Reason, cause error) {
	ch.tallies[reason].closes.Add(1)
	attrs := []slog.Attr{
		slog.String("listener", peer.Listener),
		slog.Any("client", peer.Remote),
		slog.String("reason", reason.String()),
	}
	if cause != nil {
		attrs = append(attrs, slog.Any("cause", cause))
	}
	ch.Report(reason, "connection closed", attrs...)
	if ch.onClose != nil {
		ch.runHook("OnClose", func() { ch.onClose(peer, reason, cause) })
	}
}

// maxUnwrittenLines bounds what waits for a log that is blocked.
const maxUnwrittenLines = 256

// backgroundLog writes lines on a goroutine that lasts while there are any. Both planes share a
// logger, so a processor that waited for it could be stalled by the other plane.
type backgroundLog struct {
	handler slog.Handler

	mu      sync.Mutex
	lines   []slog.Record // the first is being written
	drained chan struct{} // closed when the last goroutine to start has ended
}

// add reports whether there was room for the line.
func (l *backgroundLog) add(line slog.Record) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.lines) == maxUnwrittenLines {
		return false
	}
	l.lines = append(l.lines, line)
	if len(l.lines) == 1 {
		l.drained = make(chan struct{})
		go l.write(l.drained)
	}
	return true
}

func (l *backgroundLog) write(drained chan<- struct{}) {
	defer close(drained)
	l.mu.Lock()
	for len(l.lines) > 0 {
		line := l.lines[0]
		l.mu.Unlock()
		_ = l.handler.Handle(context.Background(), line)
		l.mu.Lock()
		l.lines = l.lines[1:]
	}
	l.lines = nil
	l.mu.Unlock()
}

func (l *backgroundLog) wait() {
	l.mu.Lock()
	drained := l.drained
	l.mu.Unlock()
	if drained != nil {
		<-drained
	}
}
