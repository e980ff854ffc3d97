// Package recordapi serves the broker's replicas through the library's rules for the requests that
// write and read records.
package recordapi

import (
	"cmp"
	"errors"
	"log/slog"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"golang.org/x/time/rate"

	"github.com/sluice/sluice/examples/broker/internal/reject"
	"github.com/sluice/sluice/examples/broker/internal/replica"
	"github.com/sluice/sluice/examples/broker/internal/storage/commitlog"
	"github.com/sluice/sluice/handlers"
	rules "github.com/sluice/sluice/handlers/logs/recordapi"
)

type server struct {
	replicas      *replica.Manager
	logger        *slog.Logger
	storageErrors rate.Sometimes
}

// Routes returns the routes for the data plane. Only a connection that passes isBroker may fetch as a replica.
// Up to sessionSlots consumers have a fetch session.
func Routes(replicas *replica.Manager, isBroker func(*handlers.Conn) bool, sessionSlots int, logger *slog.Logger,
) []handlers.Route {
	s := &server{replicas: replicas, logger: logger, storageErrors: rate.Sometimes{Interval: time.Second}}
	routes := rules.Routes(rules.Config{
		Backend:   backend{replicas},
		Followers: &followers{replicas: replicas, isBroker: isBroker},
		Explain:   s.explain,

		FetchSessions: cmp.Or(sessionSlots, -1),
	})
	return append(routes, handlers.Typed(1, 5, s.describeLogDirs))
}

var (
	errStorage = &reject.Error{
		Code: kerr.KafkaStorageError, Reason: "the broker cannot use its disk; its log has the cause",
	}
	errDamaged = &reject.Error{Code: kerr.CorruptMessage, Reason: "a stored file is damaged; the broker's log names it"}
)

// explain takes a failure of the disk, whose paths are for the operator's eyes only.
func (s *server) explain(err error) *reject.Error {
	s.storageErrors.Do(func() { s.logger.Error("storage failure", "error", err) })
	if errors.Is(err, commitlog.ErrDamaged) {
		return errDamaged
	}
	return errStorage
}
