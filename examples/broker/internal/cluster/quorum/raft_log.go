package quorum

import (
	"context"
	"log/slog"
	"strings"
	"time"

	"github.com/hashicorp/go-hclog"
	"golang.org/x/time/rate"
)

// raftLogger passes on Raft's warnings and errors, and at the debug level the rest of what it says.
func raftLogger(logger *slog.Logger) hclog.Logger {
	lowest := hclog.Warn
	if logger.Enabled(context.Background(), slog.LevelDebug) {
		lowest = hclog.Debug
	}
	limited := func() *rate.Limiter { return rate.NewLimiter(rate.Every(5*time.Second), 10) }
	return hclog.New(&hclog.LoggerOptions{
		Level: lowest, DisableTime: true, Output: logWriter{logger: logger, warnings: limited(), errors: limited()},
	})
}

// logWriter limits the rate of complaints, since Raft repeats them for as long as a voter is down.
type logWriter struct {
	logger           *slog.Logger
	warnings, errors *rate.Limiter
}

func (w logWriter) Write(line []byte) (int, error) { return w.LevelWrite(hclog.Info, line) }

// LevelWrite is what hclog calls, with a line such as "[WARN]  text".
func (w logWriter) LevelWrite(level hclog.Level, line []byte) (int, error) {
	_, text, _ := strings.Cut(string(line), "]")
	text = strings.TrimSpace(text)
	if level == hclog.Warn && strings.Contains(text, "starting election") && strings.HasSuffix(text, "last-leader-id=") {
		level = hclog.Info // no leader has been lost: this is how every cluster starts
	}
	switch {
	case level == hclog.Error && w.errors.Allow():
		w.logger.Error("raft", "says", text)
	case level == hclog.Warn && w.warnings.Allow():
		w.logger.Warn("raft", "says", text)
	case level == hclog.Info:
		w.logger.Info("raft", "says", text)
	case level < hclog.Info:
		w.logger.Debug("raft", "says", text)
	}
	return len(line), nil
}
