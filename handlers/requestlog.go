package handlers

import (
	"context"
	"log/slog"
	"time"
)

// LogRequests returns an observer that logs each call: at Warn level if it took slowerThan or
// longer, and otherwise at Debug level. Time spent parked does not count, since a long poll is
// meant to wait. Zero makes no call slow. Bodies are never logged, so neither are secrets.
//
// The line is written on a worker or a processor, so the logger's writer should be quick.
func LogRequests(logger *slog.Logger, slowerThan time.Duration) func(Outcome) {
	return func(o Outcome) {
		level, message := slog.LevelDebug, "request"
		if slowerThan > 0 && o.Total-o.Delayed >= slowerThan {
			level, message = slog.LevelWarn, "slow request"
		}
		if !logger.Enabled(context.Background(), level) {
			return
		}
		logger.LogAttrs(context.Background(), level, message,
			slog.String("plane", o.Plane),
			slog.String("listener", o.Listener),
			slog.String("client", o.RemoteAddr.String()),
			slog.String("principal", clip(o.Principal.Name)),
			slog.String("client_id", clip(o.ClientID)),
			slog.String("software", o.SoftwareName),
			slog.String("software_version", o.SoftwareVersion),
			slog.String("api", o.API),
			slog.Int("key", int(o.Key)),
			slog.Int("version", int(o.Version)),
			slog.Int("correlation_id", int(o.CorrelationID)),
			slog.String("result", o.Result.String()),
			slog.Int("error_code", int(o.ErrorCode)),
			slog.Int("request_bytes", o.RequestBytes),
			slog.Int("reply_bytes", o.ReplyBytes),
			slog.Duration("queue", o.Queue),
			slog.Duration("local", o.Local),
			slog.Duration("delayed", o.Delayed),
			slog.Duration("response_queue", o.ResponseQueue),
			slog.Duration("send", o.Send),
			slog.Duration("throttle", o.Throttle),
			slog.Duration("total", o.Total),
		)
	}
}
