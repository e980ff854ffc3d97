package quorum

import (
	"log/slog"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestRaftsMessagesKeepTheirLevels(t *testing.T) {
	var log strings.Builder
	logger := raftLogger(slog.New(slog.NewTextHandler(&log, nil)))
	logger.Info("routine")
	for range 1000 {
		logger.Warn("slow", "peer", 2)
	}
	logger.Error("failed")
	assert.NotContains(t, log.String(), "routine")
	assert.Contains(t, log.String(), `level=WARN msg=raft says="slow: peer=2"`)
	assert.Less(t, strings.Count(log.String(), "slow"), 100)
	assert.Contains(t, log.String(), "level=ERROR msg=raft says=failed", "warnings do not use up the errors' rate")

	raftLogger(slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelDebug}))).Debug("detail")
	assert.Contains(t, log.String(), "level=DEBUG msg=raft says=detail")
}
