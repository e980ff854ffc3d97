package requestchannel

import "log/slog"

// Reason says why a connection was closed. Logs, metrics and tests share these names.
//
// Deprecated: This is plumbing between Sluice's own packages, which a program has no need of.
type Reason uint8

// The reasons for closing a connection.
//
// Deprecated: This is plumbing between Sluice's own packages, which a program has no need of.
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
