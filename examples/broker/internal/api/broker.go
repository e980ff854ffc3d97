// Package api answers Kafka requests from a data directory, one file per API.
package api

import (
	"log/slog"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"golang.org/x/time/rate"

	"github.com/sluice/sluice/examples/broker/internal/batch"
	"github.com/sluice/sluice/examples/broker/internal/commitlog"
	"github.com/sluice/sluice/examples/broker/internal/datadir"
	"github.com/sluice/sluice/examples/broker/internal/reject"
	"github.com/sluice/sluice/handlers"
)

// requestBudget is how many bytes of records one request may have decompressed or searched.
const requestBudget batch.Budget = 256 << 20

// Config is what a Broker needs.
type Config struct {
	NodeID int32
	Rack   string // empty for none
	Dir    *datadir.Dir
	Logger *slog.Logger

	DefaultPartitions int32 // for a topic whose creator does not say
	AutoCreateTopics  bool  // whether Metadata may create one

	// Advertised, if set, returns the host and port that a listener's clients
	// should connect to. Either may be zero, for the one that they did.
	Advertised func(listener string) (host string, port int32)
}

// A Broker leads every partition in its data directory.
type Broker struct {
	Config

	appends       handlers.Waitlist[*commitlog.Log] // parked fetches
	storageErrors rate.Sometimes
}

// New returns a broker. The caller closes config.Dir once serving has stopped.
func New(config Config) *Broker {
	return &Broker{Config: config, storageErrors: rate.Sometimes{Interval: time.Second}}
}

// DataMux returns the routes for producers and consumers.
func (b *Broker) DataMux() *handlers.Mux {
	return handlers.NewMux(append(b.adminRoutes(),
		handlers.Typed(3, 13, b.produce).Overlapping(),
		handlers.Typed(4, 18, b.fetch),
		handlers.Typed(1, 11, b.listOffsets),
		handlers.Typed(0, 6, findCoordinator),
	)...)
}

// ControlMux returns the routes that must stay quick however busy the data plane is.
func (b *Broker) ControlMux() *handlers.Mux { return handlers.NewMux(b.adminRoutes()...) }

func (b *Broker) adminRoutes() []handlers.Route {
	return []handlers.Route{
		handlers.Typed(0, 13, b.metadata),
		handlers.Typed(2, 7, b.createTopics),
	}
}

var errStorage = &reject.Error{Code: kerr.KafkaStorageError, Reason: "the broker cannot use its disk; its log has the cause"}

// explain returns the error code and message for a reply. Anything but a
// refusal comes from the disk, and its paths are for the operator's eyes only.
func (b *Broker) explain(err error) (code int16, message *string) {
	if err == nil {
		return 0, nil
	}
	refusal := reject.From(err)
	if refusal == nil {
		b.storageErrors.Do(func() { b.Logger.Error("storage failure", "error", err) })
		refusal = errStorage
	}
	return refusal.Code.Code, &refusal.Reason
}

// errorCode is explain for the replies that have no room for a message.
func (b *Broker) errorCode(err error) int16 {
	code, _ := b.explain(err)
	return code
}
