package planes_test

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/planes"
)

const (
	quotaBurst = 200 * time.Millisecond

	// meteredBytes is the size of every frame from metered.
	meteredBytes = 1000
)

// metered returns a Metadata request whose reply carries throttle_time_ms.
func metered(clientID string, id int32) []byte {
	frame := kmsg.NewRequestFormatter(kmsg.FormatterClientID(clientID)).AppendRequest(nil, &kmsg.MetadataRequest{Version: 4}, id)
	return prefixed(frame[4:], make([]byte, meteredBytes-len(frame)))
}

// oneRequestPer returns the BytesIn under which a metered request is worth d.
func oneRequestPer(d time.Duration) float64 { return meteredBytes / d.Seconds() }

func (w *wire) throttleOf(id int32) time.Duration {
	w.t.Helper()
	resp := kmsg.MetadataResponse{Version: 4}
	require.NoError(w.t, resp.ReadFrom(w.reply(id)))
	return time.Duration(resp.ThrottleMillis) * time.Millisecond
}

func (w *wire) spend(clientID string) time.Duration {
	w.t.Helper()
	w.send(metered(clientID, 1))
	return w.throttleOf(1)
}

func expectThrottle(t *testing.T, worth, got time.Duration) {
	t.Helper()
	assert.InDelta(t, (worth - quotaBurst).Seconds(), got.Seconds(), 0.002)
}

func serveQuotas(t *testing.T, mux *handlers.Mux, quotas ...handlers.Quota) *frontEnd {
	t.Helper()
	return serveFrontEnd(t, planes.Config{Data: planes.Plane{Mux: mux, Quotas: quotas}})
}

func (s *frontEnd) setQuotas(quotas ...handlers.Quota) {
	s.t.Helper()
	s.change(func(cfg *planes.Config) { cfg.Data.Quotas = quotas })
}

func TestEveryKindOfClientEndsWithinATenthOfItsQuota(t *testing.T) {
	t.Parallel()
	const span = 4 * time.Second // long enough for the burst to be a twentieth
	resources := map[string]struct {
		quota handlers.Quota
		used  func(handlers.Outcome) float64
	}{
		"bytes in":     {handlers.Quota{BytesIn: 20_000}, func(o handlers.Outcome) float64 { return float64(o.RequestBytes) }},
		"bytes out":    {handlers.Quota{BytesOut: 60_000}, func(o handlers.Outcome) float64 { return float64(o.ReplyBytes) }},
		"request time": {handlers.Quota{RequestTime: 0.04}, func(o handlers.Outcome) float64 { return o.Local.Seconds() }},
	}
	// Each returns a function that gets one more reply.
	clients := map[string]func(*frontEnd) func(){
		"obeys": func(srv *frontEnd) func() {
			w, pause := srv.dial(), time.Duration(0)
			return func() {
				time.Sleep(pause)
				pause = w.spend("app")
			}
		},
		"pipelines": func(srv *frontEnd) func() {
			w := srv.dial()
			w.send(slices.Repeat(metered("app", 1), 20))
			return func() { w.spend("app") }
		},
		"reconnects": func(srv *frontEnd) func() {
			return func() {
				w := srv.dial()
				w.spend("app")
				_ = w.Close()
			}
		},
	}
	work := handlers.Typed(4, 4, func(_ context.Context, _ *handlers.Call, _ *kmsg.MetadataRequest, resp *kmsg.MetadataResponse) error {
		time.Sleep(2 * time.Millisecond)
		resp.ClusterID = new(strings.Repeat("x", 3000))
		return nil
	})
	var all sync.WaitGroup // they mostly wait, so -parallel should not limit them
	defer all.Wait()
	for resourceName, r := range resources {
		for clientName, start := range clients {
			all.Go(func() {
				t.Run(resourceName+"/"+clientName, func(t *testing.T) {
					// A busy machine can only slow a client down, so a slow attempt is repeated and a fast one fails.
					for range 10 {
						outcomes := newOutcomeLog()
						srv := serveFrontEnd(t, planes.Config{
							Data:      planes.Plane{Mux: frontEndMux(work), Quotas: []handlers.Quota{r.quota}},
							Observers: outcomes.observers(),
						})
						rate := r.quota.BytesIn + r.quota.BytesOut + r.quota.RequestTime
						began, used := time.Now(), 0.0
						next := start(srv)
						for next(); used < rate*span.Seconds(); next() {
							used += r.used(receive(t, outcomes))
						}
						share := used / time.Since(began).Seconds() / rate
						require.LessOrEqual(t, share, 1.1)
						if share >= 0.9 {
							return
						}
						t.Logf("the client got %.2f of its quota", share)
					}
					t.Fatal("the client never got nine tenths of its quota")
				})
			})
		}
	}
}

func TestMostSpecificQuotaApplies(t *testing.T) {
	quotas := []handlers.Quota{
		{User: "alice", ClientID: "app"}, {User: "alice", ClientID: handlers.Each}, {User: "alice"},
		{User: handlers.Each, ClientID: "app"}, {User: handlers.Each, ClientID: handlers.Each}, {User: handlers.Each},
		{ClientID: "app"}, {ClientID: handlers.Each}, {},
	}
	worth := func(rank int) time.Duration { return time.Duration(rank+1) * time.Minute }
	for rank := range quotas {
		quotas[rank].BytesIn = oneRequestPer(worth(rank))
	}
	others := []handlers.Quota{{User: "bob", BytesIn: 1}, {ClientID: "other", BytesIn: 1}, {User: "alice", ClientID: "other", BytesIn: 1}}
	srv := serveLogin(t, 0, planes.Limits{})
	w := srv.dial()
	w.logIn(1, plainAs("alice"))
	for rank := range quotas {
		srv.setQuotas(slices.Concat(others, quotas[rank:])...)
		expectThrottle(t, worth(rank), w.spend("app"))
	}
	srv.setQuotas(others...)
	assert.Zero(t, w.spend("app"))
}

func TestUnsetRateFallsThroughAndInfinityLiftsIt(t *testing.T) {
	srv := serveQuotas(t, frontEndMux(emptyMetadata()),
		handlers.Quota{ClientID: handlers.Each, BytesIn: oneRequestPer(time.Minute)},
		handlers.Quota{ClientID: "reader", BytesOut: 1e9},
		handlers.Quota{ClientID: "free", BytesIn: math.Inf(1)})
	expectThrottle(t, time.Minute, srv.dial().spend("reader"))
	assert.Zero(t, srv.dial().spend("free"))
}

func TestWhoSharesAnAllowance(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		quota          handlers.Quota
		user, clientID string // of the client that follows alice's "app"
		shared         bool
	}{
		"the same client again":  {handlers.Quota{User: handlers.Each, ClientID: handlers.Each}, "alice", "app", true},
		"one user's client ids":  {handlers.Quota{User: handlers.Each}, "alice", "other", true},
		"one client id's users":  {handlers.Quota{ClientID: "app"}, "bob", "app", true},
		"the whole plane":        {handlers.Quota{}, "bob", "other", true},
		"each user":              {handlers.Quota{User: handlers.Each}, "bob", "app", false},
		"each client id":         {handlers.Quota{User: "alice", ClientID: handlers.Each}, "alice", "other", false},
		"the empty client id":    {handlers.Quota{ClientID: handlers.Each}, "alice", "", false},
		"each user of client id": {handlers.Quota{User: handlers.Each, ClientID: "app"}, "bob", "app", false},
	} {
		t.Run(name, func(t *testing.T) {
			worth := never
			if c.shared {
				worth = quotaBurst + 100*time.Millisecond
			}
			c.quota.BytesIn = oneRequestPer(worth)
			srv := serveLogin(t, 0, planes.Limits{})
			srv.setQuotas(c.quota)
			first, second := srv.dial(), srv.dial()
			first.logIn(1, plainAs("alice"))
			second.logIn(1, plainAs(c.user))

			began := time.Now()
			expectThrottle(t, worth, first.spend("app"))
			_ = first.Close()
			if throttle := second.spend(c.clientID); c.shared {
				assert.GreaterOrEqual(t, time.Since(began), worth-quotaBurst)
			} else {
				expectThrottle(t, worth, throttle)
			}
		})
	}
}

func TestThrottledFloodIsPausedHoldsNoWorkerAndResumesWhenTheQuotaGoes(t *testing.T) {
	const flood = 2000
	srv := serveFrontEnd(t, planes.Config{APIStats: true, Data: planes.Plane{
		Mux: frontEndMux(emptyMetadata()), Limits: planes.Limits{Workers: 1},
		Quotas: []handlers.Quota{{ClientID: "app", BytesIn: oneRequestPer(never)}},
	}})
	w := srv.dial()
	sent := w.sendInBackground(slices.Repeat(metered("app", 1), flood))
	expectThrottle(t, never, w.throttleOf(1))
	srv.await("reading is paused", func(p planes.PlaneStats) bool { return p.PausedConnections == 1 })

	srv.change(func(cfg *planes.Config) { cfg.Data.Limits.Workers = 2 }) // which must not forgive the debt
	srv.dial().expectServed()
	srv.await("only the first has run", func(p planes.PlaneStats) bool { return p.APIs["Metadata"].Results[handlers.Replied] == 1 })
	expectThrottle(t, never, srv.Snapshot().Data.APIs["Metadata"].Throttle)

	srv.setQuotas()
	for range flood - 1 {
		require.Zero(t, w.throttleOf(1))
	}
	require.NoError(t, receive(t, sent))
}

func TestChangingOneQuotaForgivesNoOtherDebt(t *testing.T) {
	t.Parallel()
	const worth = quotaBurst + 300*time.Millisecond
	kept := handlers.Quota{ClientID: "app", BytesIn: oneRequestPer(worth)}
	srv := serveQuotas(t, frontEndMux(emptyMetadata()), kept)
	w, began := srv.dial(), time.Now()
	w.spend("app")
	srv.setQuotas(kept, handlers.Quota{ClientID: "other", BytesIn: 1})
	w.spend("app")
	assert.GreaterOrEqual(t, time.Since(began), worth-quotaBurst)
}

func TestThrottleHoldsBackTheRequestAfterOneWithoutAReply(t *testing.T) {
	t.Parallel()
	const worth = quotaBurst + 200*time.Millisecond
	var produced atomic.Int64
	silent := produceFrame(9, 0, 1, "t")
	srv := serveQuotas(t, frontEndMux(countProduced(&produced)), handlers.Quota{BytesIn: float64(len(silent)) / worth.Seconds()})
	w, began := srv.dial(), time.Now()
	w.send(silent)
	w.expectServed()
	assert.GreaterOrEqual(t, time.Since(began), worth-quotaBurst)
	assert.EqualValues(t, 1, produced.Load())
}

func TestThrottleOutlastsTheIdleTimeout(t *testing.T) {
	t.Parallel()
	srv := serveQuotas(t, frontEndMux(emptyMetadata()), handlers.Quota{BytesIn: oneRequestPer(time.Second)})
	w := srv.dial()
	w.send(metered("app", 1), metered("app", 2))
	w.reply(1)
	srv.change(func(cfg *planes.Config) { cfg.Data.Limits.IdleTimeout = 100 * time.Millisecond })
	assert.Positive(t, w.throttleOf(2))
}

func TestThrottledClientThatResetsFreesItsConnection(t *testing.T) {
	t.Parallel()
	srv := serveFrontEnd(t, planes.Config{Data: planes.Plane{
		Mux: frontEndMux(emptyMetadata()), Limits: planes.Limits{CloseGrace: 50 * time.Millisecond},
		Quotas: []handlers.Quota{{BytesIn: oneRequestPer(never)}},
	}})
	w := srv.dial()
	w.send(metered("app", 1), metered("app", 2))
	w.reply(1)
	w.reset()
	srv.awaitEmpty()
}

func TestShutdownDoesNotWaitForAThrottle(t *testing.T) {
	srv := serveQuotas(t, frontEndMux(emptyMetadata()), handlers.Quota{BytesIn: oneRequestPer(never)})
	w := srv.dial()
	w.send(metered("app", 1), metered("app", 2))
	w.reply(1)
	stopped := shutDownInBackground(t, srv.Server.Server)
	w.reply(2)
	w.expectEOF()
	require.NoError(t, receive(t, stopped))
}

func TestQuotaSparesTheOtherPlane(t *testing.T) {
	mux := frontEndMux(emptyMetadata())
	srv := serveFrontEnd(t, planes.Config{
		Data:    planes.Plane{Mux: mux, Quotas: []handlers.Quota{{BytesIn: oneRequestPer(never)}}},
		Control: &planes.Plane{Mux: mux},
	})
	expectThrottle(t, never, srv.dial().spend("app"))
	assert.Zero(t, srv.dialListener("control").spend("app"))
}

func TestFetchUnderAQuota(t *testing.T) {
	const perSecond, asked = 4000, 100_000
	f := newRegionFile(t, asked)
	fetch := handlers.Typed(4, 12, func(_ context.Context, c *handlers.Call, req *kmsg.FetchRequest, resp *kmsg.FetchResponse) error {
		if req.ReplicaID >= 0 {
			c.SkipQuota()
		}
		fillFetch(resp, c.Attach(f.region(0, int(req.MinBytes))), c.Attach(f.region(0, int(req.MaxBytes))))
		return nil
	})
	for _, version := range []int16{4, 12} {
		for replica, want := range map[int32]int{-1: perSecond / 4, 1: asked} {
			t.Run(fmt.Sprintf("v%d/replica %d", version, replica), func(t *testing.T) {
				srv := serveQuotas(t, frontEndMux(fetch), handlers.Quota{BytesOut: perSecond})
				w := srv.dial()
				resp := roundTrip(w, &kmsg.FetchRequest{Version: version, ReplicaID: replica, MinBytes: asked, MaxBytes: asked})
				assert.Equal(t, replica < 0, resp.ThrottleMillis > 0, "throttled")
				require.Len(t, resp.Topics, 2)
				for _, topic := range resp.Topics {
					assert.Equal(t, f.data[:want], topic.Partitions[0].RecordBatches)
				}
				_ = w.Close()
				f.expectEachReleasedOnce(srv.server)
			})
		}
	}
}

func TestLongerThrottleFromTheHandlerStands(t *testing.T) {
	relay := handlers.Typed(4, 4, func(_ context.Context, _ *handlers.Call, _ *kmsg.MetadataRequest, resp *kmsg.MetadataResponse) error {
		resp.ThrottleMillis = int32(never.Milliseconds())
		return nil
	})
	srv := serveQuotas(t, frontEndMux(relay), handlers.Quota{BytesIn: oneRequestPer(time.Second)})
	assert.Equal(t, never, srv.dial().spend("app"))
}
