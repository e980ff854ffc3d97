// Package recordapi serves the broker's replicas through the library's rules for the requests that
// write and read records.
package recordapi

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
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

// Transactions is the broker's side of the coordinators.
type Transactions interface {
	rules.Transactions
	InitTransactional(context.Context, *kmsg.InitProducerIDRequest, *kmsg.InitProducerIDResponse)
}

// Routes returns the routes for the data plane. Only a connection that passes isBroker may fetch as a replica.
// Up to sessionSlots consumers have a fetch session. Transactions may be nil.
func Routes(replicas *replica.Manager, transactions Transactions, isBroker func(*handlers.Conn) bool, sessionSlots int,
	logger *slog.Logger,
) []handlers.Route {
	s := newServer(replicas, logger)
	config := s.config(transactions)
	config.Followers = &followers{replicas: replicas, isBroker: isBroker}
	config.Racks = racks{}
	config.FetchSessions = cmp.Or(sessionSlots, -1)
	return append(rules.Routes(config), handlers.Typed(1, 5, s.describeLogDirs), handlers.Typed(1, 2, s.alterLogDirs))
}

// MarkerOptions returns what the library needs to write markers to this broker's replicas.
func MarkerOptions(replicas *replica.Manager, transactions Transactions, logger *slog.Logger) rules.Options {
	return newServer(replicas, logger).config(transactions)
}

func newServer(replicas *replica.Manager, logger *slog.Logger) *server {
	return &server{replicas: replicas, logger: logger, storageErrors: rate.Sometimes{Interval: time.Second}}
}

func (s *server) config(transactions Transactions) rules.Options {
	config := rules.Options{Backend: backend{s.replicas}, Explain: s.explain}
	if transactions != nil {
		config.Transactions, config.InitTransactional = transactions, transactions.InitTransactional
	}
	return config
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
