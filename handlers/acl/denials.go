package acl

import (
	"fmt"
	"log/slog"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/time/rate"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/protocol"
)

// A refused client usually asks again, and one request can be refused thousands of times over.
const denialsPerSecond, denialBurst = 10, 100

type denialLog struct {
	logger   *slog.Logger // or nil
	limiter  *rate.Limiter
	unlogged atomic.Int64 // since the last line
}

func newDenialLog(logger *slog.Logger) *denialLog {
	return &denialLog{logger: logger, limiter: rate.NewLimiter(denialsPerSecond, denialBurst)}
}

func (l *denialLog) note(c *handlers.Call, operation kmsg.ACLOperation, resource Resource) {
	if l.logger == nil {
		return
	}
	if !l.limiter.Allow() {
		l.unlogged.Add(1)
		return
	}
	conn := c.Conn()
	fields := []any{
		"principal", fmt.Sprintf("%s%.256s", userPrefix, conn.Principal().Name), "host", hostOf(conn).String(),
		"operation", operation.String(), "resource", fmt.Sprintf("%v:%.256s", resource.Type, resource.Name),
		"api", protocol.API{Key: c.Key()}.Name(), "listener", conn.Listener(),
	}
	if unlogged := l.unlogged.Swap(0); unlogged > 0 {
		fields = append(fields, "unlogged", unlogged)
	}
	l.logger.Info("denied", fields...)
}
