package requestchannel

import (
	"context"
	"log/slog"
	"sync/atomic"

	"golang.org/x/time/rate"
)

// Reason says why a connection was closed. Logs, metrics and tests share these names.
type Reason uint8

// The reasons for closing a connection.
const (
	ClientClosed Reason = iota
	ClientReset
	Shutdown
	IdleTimeout
	ReadTimeout
	WriteTimeout
	BadFrame
	BadRequest
	HandlerFailed
	HandlerClosed
	ProduceFailed
	FileFailed
	MemoryPressure
	SocketFailed
	BadProxyHeader
	TLSFailed
	LoginFailed
	LoginTimeout
	LoginExpired
	AddressLimit
	AddressRate
	reasonCount
)

var reasonNames = [reasonCount]string{
	ClientClosed:   "client_closed",
	ClientReset:    "client_reset",
	Shutdown:       "shutdown",
	IdleTimeout:    "idle_timeout",
	ReadTimeout:    "read_timeout",
	WriteTimeout:   "write_timeout",
	BadFrame:       "bad_frame",
	BadRequest:     "bad_request",
	HandlerFailed:  "handler_failed",
	HandlerClosed:  "handler_closed",
	ProduceFailed:  "produce_failed",
	FileFailed:     "file_failed",
	MemoryPressure: "memory_pressure",
	SocketFailed:   "socket_failed",
	BadProxyHeader: "bad_proxy_header",
	TLSFailed:      "tls_failed",
	LoginFailed:    "login_failed",
	LoginTimeout:   "login_timeout",
	LoginExpired:   "login_expired",
	AddressLimit:   "address_limit",
	AddressRate:    "address_rate",
}

// String returns the reason as it appears in logs and metrics.
func (r Reason) String() string { return reasonNames[r] }

func (r Reason) level() slog.Level {
	switch r {
	case ClientClosed, ClientReset, Shutdown, IdleTimeout:
		return slog.LevelDebug
	case HandlerClosed:
		return slog.LevelInfo
	case HandlerFailed, FileFailed:
		return slog.LevelError
	default:
		return slog.LevelWarn
	}
}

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

// Report logs a fault, unless its reason has used up its allowance of lines.
func (ch *Channel) Report(reason Reason, message string, attrs ...slog.Attr) {
	if !ch.logger.Enabled(context.Background(), reason.level()) {
		return
	}
	t := &ch.tallies[reason]
	if !t.limiter.Allow() {
		t.unreported.Add(1)
		return
	}
	if n := t.unreported.Swap(0); n > 0 {
		attrs = append(attrs, slog.Int64("suppressed", n))
	}
	ch.logger.LogAttrs(context.Background(), reason.level(), message, attrs...)
}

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
}
