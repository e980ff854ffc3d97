// Package recordapi answers the requests that write and read records, one file per API.
package recordapi

import (
	"errors"
	"log/slog"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"golang.org/x/time/rate"

	"github.com/sluice/sluice/examples/broker/internal/commitlog"
	"github.com/sluice/sluice/examples/broker/internal/reject"
	"github.com/sluice/sluice/examples/broker/internal/replica"
	"github.com/sluice/sluice/examples/broker/internal/throttle"
	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/protocol/records"
)

// requestBudget is how many bytes of records one request may have decompressed or searched.
const requestBudget records.Budget = 256 << 20

type server struct {
	replicas      *replica.Manager
	isBroker      func(*handlers.Conn) bool
	logger        *slog.Logger
	storageErrors rate.Sometimes
	throttled     throttle.Bucket // for what is sent to followers that are catching up
}

// Routes returns the routes for the data plane. Only a connection that passes isBroker may fetch as a replica.
func Routes(replicas *replica.Manager, isBroker func(*handlers.Conn) bool, logger *slog.Logger) []handlers.Route {
	s := &server{replicas: replicas, isBroker: isBroker, logger: logger, storageErrors: rate.Sometimes{Interval: time.Second}}
	return []handlers.Route{
		handlers.Typed(3, 13, s.produce).Overlapping(),
		handlers.Typed(4, 18, s.fetch),
		handlers.Typed(1, 11, s.listOffsets),
		handlers.Typed(2, 4, s.offsetForLeaderEpoch),
		handlers.Typed(0, 5, s.initProducerID),
		handlers.Typed(0, 2, s.deleteRecords),
		handlers.Typed(1, 5, s.describeLogDirs),
	}
}

var (
	errStorage = &reject.Error{Code: kerr.KafkaStorageError, Reason: "the broker cannot use its disk; its log has the cause"}
	errDamaged = &reject.Error{Code: kerr.CorruptMessage, Reason: "a stored file is damaged; the broker's log names it"}
)

// explain returns the error code and message for a reply. Anything but a
// refusal comes from the disk, and its paths are for the operator's eyes only.
func (s *server) explain(err error) (code int16, message *string) {
	if err == nil {
		return 0, nil
	}
	refusal := reject.From(err)
	if refusal == nil {
		s.storageErrors.Do(func() { s.logger.Error("storage failure", "error", err) })
		if refusal = errStorage; errors.Is(err, commitlog.ErrDamaged) {
			refusal = errDamaged
		}
	}
	return refusal.Code.Code, &refusal.Reason
}

// errorCode is explain for the replies that have no room for a message.
func (s *server) errorCode(err error) int16 {
	code, _ := s.explain(err)
	return code
}
