package planes_test

import (
	"context"
	"errors"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/planes"
	"github.com/sluice/sluice/planes/planestest"
	"github.com/sluice/sluice/protocol"
)

func TestMiddlewareAmendsADelayedReply(t *testing.T) {
	mux := handlers.NewMux(handlers.Decoded(protocol.API{Key: int16(kmsg.Metadata), MaxVersion: 12}, func(_ context.Context, c *handlers.Call) error {
		c.Delay(0, func(context.Context, handlers.WakeReason) error {
			c.Response().(*kmsg.MetadataResponse).ClusterID = new("handler")
			return nil
		})
		return nil
	}))
	for _, name := range []string{" outer", " inner"} {
		mux.Use(func(next handlers.Handler) handlers.Handler {
			return func(ctx context.Context, c *handlers.Call) error {
				c.BeforeReply(func() error {
					*c.Response().(*kmsg.MetadataResponse).ClusterID += name
					return nil
				})
				return next(ctx, c)
			}
		})
	}
	resp, err := (&kmsg.MetadataRequest{Version: 12}).RequestWith(t.Context(), planestest.Start(t, mux))
	require.NoError(t, err)
	assert.Equal(t, "handler inner outer", *resp.ClusterID)
}

func TestSilentCallOutlastsItsClientAndKeepsItsPlace(t *testing.T) {
	wakes, ran := make(chan func(), 2), make(chan int32, 2)
	s := serve(t, planes.Limits{}, raw(testKey, func(_ context.Context, c *handlers.Call) error {
		c.NoReply()
		wakes <- c.Delay(never, func(context.Context, handlers.WakeReason) error {
			ran <- c.CorrelationID()
			return nil
		})
		return nil
	}))
	w := s.dial()
	w.send(requests(testKey, 2))
	wake := receive(t, wakes)
	w.reset()
	wake()
	receive(t, wakes)()
	assert.Equal(t, []int32{1, 2}, []int32{receive(t, ran), receive(t, ran)})
}

func TestCloseFromAnotherGoroutineSendsTheReplyUnderWay(t *testing.T) {
	lot, conns := newParkingLot(), make(chan *handlers.Conn, 1)
	s := serve(t, planes.Limits{}, raw(parkKey, func(ctx context.Context, c *handlers.Call) error {
		conns <- c.Conn()
		return lot.park(ctx, c)
	}))
	w := s.dial()
	w.send(requests(parkKey, 2))
	receive(t, conns).Close(errors.New("the backend is gone"))
	receive(t, lot).wake()
	w.reply(1)
	s.awaitCloses("handler_closed", 1)
	s.awaitLog("the backend is gone")
	assert.Empty(t, conns, "the second request ran")
}

func TestPanicInFlexibleCostsOneConnection(t *testing.T) {
	flexible := []bool{false}
	api := protocol.API{Key: testKey, MaxVersion: 1, Flexible: func(version int16) bool { return flexible[version] }}
	s := serve(t, planes.Limits{}, handlers.Raw(api, echo))
	frame := prefixed(header(testKey, 1, 1), []byte("body"))
	s.dial().send(frame)
	s.dial().send(frame[:len(frame)-1]) // judged on the processor
	s.awaitCloses("bad_request", 2)
	w := s.dial()
	w.send(request(testKey, 1, "still here"))
	assert.Equal(t, "still here", string(w.reply(1)))
}

func TestStaleCallKeepsItsHeaderAndCannotReply(t *testing.T) {
	calls := make(chan *handlers.Call, 1)
	w := serve(t, planes.Limits{}, raw(testKey, func(_ context.Context, c *handlers.Call) error {
		calls <- c
		return nil
	})).dial()
	w.send(request(testKey, 7, "body"))
	stale := receive(t, calls)
	w.send(request(testKey, 8, ""))
	receive(t, calls)
	assert.EqualValues(t, 7, stale.CorrelationID())
	assert.Nil(t, stale.Body())
	assert.Panics(t, func() { stale.Append([]byte("late")) })
}

func TestDialogueSurvivesInterruptionsAndResizing(t *testing.T) {
	for _, noSpin := range []bool{false, true} {
		previous := runtime.GOMAXPROCS(4) // spinning needs spare Ps
		s := serveFrontEnd(t, planes.Config{Data: planes.Plane{Limits: planes.Limits{NoSpin: noSpin}}})
		lone, other := s.dial(), s.dial()
		for round := range 20 {
			for range 100 {
				lone.expectServed()
			}
			other.expectServed()
			s.change(func(cfg *planes.Config) { cfg.Data.Limits.Processors, cfg.Data.Limits.Workers = 1+round%3, 1+round%2 })
		}
		runtime.GOMAXPROCS(previous)
	}
}
