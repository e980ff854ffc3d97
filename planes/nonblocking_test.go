package planes_test

import (
	"context"
	"errors"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kbin"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/planes"
)

// serveWithBlockedWorker returns a server with one processor, whose one worker is held at the gate.
func serveWithBlockedWorker(t *testing.T, quick handlers.Handler) (*server, *gate) {
	t.Helper()
	g := newGate(t)
	srv := serve(t, planes.Limits{Processors: 1, Workers: 1}, g.route(), raw(quickKey, quick).NonBlocking())
	srv.dial().send(request(blockKey, 1, ""))
	receive(t, g.entered)
	return srv, g
}

func (s *server) awaitQueued(count int) {
	s.t.Helper()
	s.await("connections wait for a worker", func(p planes.PlaneStats) bool { return p.QueuedRequests == count })
}

func TestNonBlockingRouteNeedsNoWorker(t *testing.T) {
	srv, _ := serveWithBlockedWorker(t, echo)
	w := srv.dial()
	w.send(request(quickKey, 1, "alone"))
	assert.Equal(t, "alone", string(w.reply(1)))
	w.send(requests(quickKey, 16))
	w.expectReplies(1, 16)
}

func TestNonBlockingRouteLeavesSlowWorkToAWorker(t *testing.T) {
	f := newRegionFile(t, 100)
	acted := func(how byte) string { return string(kbin.AppendInt32([]byte{how}, 10)) }
	quick := request(quickKey, 2, acted(0))
	for name, first := range map[string][]byte{
		"behind another route": request(echoKey, 1, ""),
		"a large request":      request(quickKey, 1, acted(0)+strings.Repeat("x", 4<<10)),
		"a file region":        request(quickKey, 1, acted(fromFile)),
		"a delayed function":   request(quickKey, 1, acted(timingOut)),
	} {
		t.Run(name, func(t *testing.T) {
			srv, g := serveWithBlockedWorker(t, actOut(f))
			w := srv.dial()
			w.send(first, quick)
			srv.awaitQueued(1)
			g.open()
			w.expectReplies(1, 2)
		})
	}
}

func TestFailureOnAProcessorCostsOnlyItsConnection(t *testing.T) {
	for name, fail := range map[string]func() error{
		"error":  func() error { return errors.New("no") },
		"panic":  func() error { panic("no") },
		"Goexit": func() error { runtime.Goexit(); return nil },
	} {
		t.Run(name, func(t *testing.T) {
			srv := serve(t, planes.Limits{Processors: 1}, raw(quickKey, func(_ context.Context, c *handlers.Call) error {
				if len(c.Body()) > 0 {
					return fail()
				}
				return nil
			}).NonBlocking())
			const count = 20
			var good, bad []*wire
			for range count {
				good, bad = append(good, srv.dial()), append(bad, srv.dial())
			}
			for i := range count {
				bad[i].send(request(quickKey, 1, ""), request(quickKey, 2, "fail"), request(quickKey, 3, ""))
				good[i].send(request(quickKey, 1, ""))
			}
			for i := range count {
				bad[i].reply(1)
				bad[i].expectEOF()
				good[i].reply(1)
				good[i].expectServed()
			}
			srv.awaitCloses("handler_failed", count)
		})
	}
}

func TestNonBlockingRouteDoesNotRunBeforeLogin(t *testing.T) {
	srv := serveListener(t, planes.Listener{SASL: &handlers.SASL{Mechanisms: allMechanisms()}}, planes.Limits{},
		raw(quickKey, func(context.Context, *handlers.Call) error {
			assert.Fail(t, "the handler ran")
			return nil
		}).NonBlocking())
	w := srv.dial()
	w.send(request(quickKey, 1, ""))
	w.expectCut()
	require.EqualValues(t, 1, srv.Snapshot().Data.Closes["login_failed"])
}
