package planes_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/planes"
)

// outcomeLog is an observer for tests that make fewer calls than it has room for.
type outcomeLog chan handlers.Outcome

func newOutcomeLog() outcomeLog { return make(outcomeLog, 1024) }

func (l outcomeLog) observers() []func(handlers.Outcome) {
	return []func(handlers.Outcome){func(o handlers.Outcome) { l <- o }}
}

func serveObserved(t *testing.T, limits planes.Limits, routes ...handlers.Route) (*frontEnd, outcomeLog) {
	t.Helper()
	outcomes := newOutcomeLog()
	return serveFrontEnd(t, planes.Config{
		Data:     planes.Plane{Mux: frontEndMux(routes...), Limits: limits},
		Control:  new(planes.Plane),
		APIStats: true, Observers: outcomes.observers(),
	}), outcomes
}

// next returns the next outcome, having checked that its stages add up.
func (l outcomeLog) next(t *testing.T) handlers.Outcome {
	t.Helper()
	o := receive(t, l)
	assert.Equal(t, o.Total, o.Queue+o.Local+o.Delayed+o.ResponseQueue+o.Send)
	assert.GreaterOrEqual(t, min(o.Queue, o.Local, o.Delayed, o.ResponseQueue, o.Send), time.Duration(0), "%+v", o)
	return o
}

// byID collects outcomes, which connections may report in any order.
func (l outcomeLog) byID(t *testing.T, count int) map[int32]handlers.Outcome {
	t.Helper()
	all := make(map[int32]handlers.Outcome)
	for range count {
		o := l.next(t)
		all[o.CorrelationID] = o
	}
	return all
}

func TestOutcomeDescribesTheCall(t *testing.T) {
	srv, outcomes := serveObserved(t, planes.Limits{})
	began, w := time.Now(), srv.dialListener("control")
	askVersions(w, 3, "tool", "1.2")
	outcomes.next(t)
	frame := request(echoKey, 5, "hello")
	w.send(frame)
	w.reply(5)
	o := outcomes.next(t)
	assert.WithinRange(t, o.Received, began, time.Now())
	assert.Equal(t, w.LocalAddr().String(), o.RemoteAddr.String())
	assert.Equal(t, handlers.Outcome{
		Plane: "control", Listener: "control", Principal: handlers.Principal{Name: "ANONYMOUS"},
		SoftwareName: "tool", SoftwareVersion: "1.2",
		Key: echoKey, CorrelationID: 5, ClientID: "test", Result: handlers.Replied,
		RequestBytes: len(frame), ReplyBytes: 8 + len("hello"),
		API: o.API, RemoteAddr: o.RemoteAddr, Received: o.Received,
		Queue: o.Queue, Local: o.Local, ResponseQueue: o.ResponseQueue, Send: o.Send, Total: o.Total,
	}, o)
	assert.Contains(t, srv.Snapshot().Control.APIs, o.API)
	assert.Empty(t, srv.Snapshot().Data.APIs)
}

func TestEachWaitIsPutDownToItsOwnStage(t *testing.T) {
	t.Parallel()
	const wait = 50 * time.Millisecond
	gate, lot := newGate(t), newParkingLot()
	srv, outcomes := serveObserved(t, planes.Limits{Workers: 1},
		gate.route(), lot.route().Overlapping(), raw(otherKey, echo).Overlapping(), raw(testKey, replyWithZeros(beyondSocketBuffers)))
	w := srv.dial()

	w.send(request(blockKey, 1, ""))
	receive(t, gate.entered)
	srv.dial().send(request(echoKey, 2, ""))
	srv.await("a request is queued", func(p planes.PlaneStats) bool { return p.QueuedRequests == 1 })
	time.Sleep(wait)
	gate.open()
	w.reply(1)

	w.send(request(parkKey, 3, ""), request(otherKey, 4, ""), request(parkKey, 5, ""))
	first, last := receive(t, lot), receive(t, lot)
	time.Sleep(wait)
	first.wake()
	last.wake()
	w.expectReplies(3, 5)

	w.send(request(testKey, 6, ""))
	srv.awaitBlockedWrite()
	time.Sleep(wait)
	w.reply(6)

	all := outcomes.byID(t, 6)
	assert.GreaterOrEqual(t, all[1].Local, wait)
	assert.GreaterOrEqual(t, all[2].Queue, wait)
	assert.GreaterOrEqual(t, all[3].Delayed, wait)
	assert.GreaterOrEqual(t, all[4].ResponseQueue, wait)
	assert.GreaterOrEqual(t, all[6].Send, wait)
	assert.Zero(t, all[1].Delayed+all[2].Delayed+all[4].Delayed+all[6].Delayed)
}

func TestAPIStatsAddUpTheOutcomes(t *testing.T) {
	srv, outcomes := serveObserved(t, planes.Limits{},
		handlers.Typed(1, 12, func(_ context.Context, c *handlers.Call, req *kmsg.MetadataRequest, resp *kmsg.MetadataResponse) error {
			switch req.Version {
			case 1:
				resp.Topics = []kmsg.MetadataResponseTopic{{}, {Partitions: []kmsg.MetadataResponseTopicPartition{{}, {ErrorCode: 6}}}}
			case 2:
				c.NoReply()
			case 3:
				return errors.New("a fault")
			default:
				c.Delay(time.Millisecond, replyNow)
			}
			return nil
		}))
	w, versions := srv.dial(), []int16{1, 1, 2, 12, 3}
	for id, version := range versions {
		w.send(encoded(&kmsg.MetadataRequest{Version: version}, int32(id)))
	}
	want := handlers.APIStats{
		Results:  map[handlers.Result]int64{handlers.Replied: 3, handlers.NotReplied: 1, handlers.Failed: 1, handlers.Abandoned: 0},
		Versions: map[int16]int64{1: 2, 2: 1, 3: 1, 12: 1},
		Errors:   map[int16]int64{6: 2},
	}
	all := outcomes.byID(t, len(versions))
	require.ErrorContains(t, all[4].Err, "a fault")
	got := srv.Snapshot().Data.APIs["Metadata"]
	for _, bucket := range got.Latency {
		want.Latency = append(want.Latency, handlers.Bucket{UpTo: bucket.UpTo})
	}
	for _, o := range all {
		want.RequestBytes += int64(o.RequestBytes)
		want.ReplyBytes += int64(o.ReplyBytes)
		want.Queue += o.Queue
		want.Local += o.Local
		want.Delayed += o.Delayed
		want.ResponseQueue += o.ResponseQueue
		want.Send += o.Send
		want.Total += o.Total
		want.Latency[slices.IndexFunc(want.Latency, func(b handlers.Bucket) bool { return o.Total <= b.UpTo })].Count++
	}
	assert.Equal(t, want, got)
}

func TestAPIStatsAreOffByDefault(t *testing.T) {
	srv := serveFrontEnd(t, planes.Config{})
	srv.dial().expectServed()
	assert.Nil(t, srv.Snapshot().Data.APIs)
	assert.Nil(t, srv.Snapshot().Control)
}

func TestClientsCannotMakeUpLabels(t *testing.T) {
	const calls = 300
	srv, outcomes := serveObserved(t, planes.Limits{}, handlers.Fallback(echo),
		handlers.Typed(0, 0, func(_ context.Context, _ *handlers.Call, req *kmsg.HeartbeatRequest, resp *kmsg.HeartbeatResponse) error {
			resp.ErrorCode = int16(req.Generation)
			return nil
		}))
	reasons, w := slices.Collect(maps.Keys(srv.Snapshot().Data.Closes)), srv.dial()
	for i := range int16(calls) {
		w.send(prefixed(header(20000+i, 100+i, 1)), prefixed(header(18, 100+i, 2), []byte{0}),
			encoded(&kmsg.HeartbeatRequest{Generation: 1000 + int32(i)}, 3))
		w.expectReplies(1, 3)
	}
	names := make(map[string]bool)
	for range 3 * calls {
		names[outcomes.next(t).API] = true
	}
	stats := srv.Snapshot().Data
	assert.Equal(t, map[string]bool{"Fallback": true, "ApiVersions": true, "Heartbeat": true}, names)
	assert.Len(t, stats.APIs, 3)
	other := map[int16]int64{-1: calls}
	assert.Equal(t, other, stats.APIs["Fallback"].Versions)
	assert.Equal(t, other, stats.APIs["ApiVersions"].Versions)
	assert.Equal(t, other, stats.APIs["Heartbeat"].Errors)
	assert.ElementsMatch(t, reasons, slices.Collect(maps.Keys(stats.Closes)))
}

func TestOutcomeIsReportedWhenTheClientVanishes(t *testing.T) {
	gate, lot := newGate(t), newParkingLot()
	srv, outcomes := serveObserved(t, planes.Limits{}, gate.route(), lot.route(), raw(testKey, replyWithZeros(beyondSocketBuffers)))
	running, parked, midReply := srv.dial(), srv.dial(), srv.dial()
	running.send(request(blockKey, 1, ""))
	parked.send(request(parkKey, 2, ""))
	midReply.send(request(testKey, 3, ""))
	receive(t, gate.entered)
	srv.await("one call is parked and one half sent", func(p planes.PlaneStats) bool { return p.ParkedCalls == 1 && p.QueuedResponses == 1 })
	assert.Greater(t, srv.Snapshot().Data.BudgetUsedBytes, beyondSocketBuffers)
	for _, w := range []*wire{running, parked, midReply} {
		w.reset()
	}
	srv.awaitCloses("client_reset", 2)
	gate.open()
	srv.awaitEmpty()

	all := outcomes.byID(t, 3)
	for id := range int32(3) {
		assert.Equal(t, handlers.Abandoned, all[id+1].Result, "call %d", id+1)
	}
	assert.Positive(t, all[3].Send)
	assert.Empty(t, outcomes)
	assert.Zero(t, srv.Snapshot().Data.ParkedCalls)
}

func TestPanickingObserverCostsNothingElse(t *testing.T) {
	outcomes := newOutcomeLog()
	faulty := func(handlers.Outcome) { panic("a fault in the observer") }
	srv := serveFrontEnd(t, planes.Config{Observers: slices.Insert(outcomes.observers(), 0, faulty)})
	w := srv.dial()
	for range 2 {
		w.expectServed()
		assert.Equal(t, handlers.Replied, outcomes.next(t).Result)
	}
	srv.awaitLog("a fault in the observer")
}

func TestIdleRatiosFollowTheLoad(t *testing.T) {
	t.Parallel()
	gate := newGate(t)
	srv, _ := serveObserved(t, planes.Limits{Workers: 2}, gate.route())
	srv.dial().send(request(blockKey, 1, ""))
	receive(t, gate.entered)
	srv.await("one of two data workers is busy, and no other", func(p planes.PlaneStats) bool {
		return p.WorkerIdleRatio > 0.45 && p.WorkerIdleRatio < 0.55 && srv.Snapshot().Control.WorkerIdleRatio > 0.9
	})

	srv.dial().expectServed()
	srv.await("reading has been counted", func(p planes.PlaneStats) bool { return p.ProcessorIdleRatio < 1 })
	gate.open()
	srv.change(func(cfg *planes.Config) { cfg.Data.Limits = planes.Limits{Processors: 1, Workers: 1} })
	srv.await("both pools are idle", func(p planes.PlaneStats) bool { return min(p.WorkerIdleRatio, p.ProcessorIdleRatio) > 0.9 })
}

func TestRequestLogIsJSONWithoutBodies(t *testing.T) {
	log := new(logText)
	srv := serveFrontEnd(t, planes.Config{Observers: []func(handlers.Outcome){
		handlers.LogRequests(slog.New(slog.NewJSONHandler(log, &slog.HandlerOptions{Level: slog.LevelDebug})), 0),
	}, Data: planes.Plane{Mux: frontEndMux(emptyMetadata())}})
	w := srv.dial()
	clientID := "quote\" newline\n invalid\xff " + strings.Repeat("x", 30_000)
	w.send(kmsg.NewRequestFormatter(kmsg.FormatterClientID(clientID)).AppendRequest(nil,
		&kmsg.MetadataRequest{Version: 4, Topics: []kmsg.MetadataRequestTopic{{Topic: new(rightSecret)}}}, 9))
	w.reply(9)
	_ = w.Close()
	srv.awaitEmpty()

	var line map[string]any
	require.NoError(t, json.Unmarshal([]byte(log.String()), &line))
	assert.Subset(t, line, map[string]any{
		"level": "DEBUG", "msg": "request", "plane": "data", "listener": "data", "client": w.LocalAddr().String(),
		"principal": "ANONYMOUS", "api": "Metadata", "version": 4.0, "correlation_id": 9.0, "result": "replied",
	})
	assert.Positive(t, line["total"])
	assert.Contains(t, line["client_id"], "quote\" newline\n")
	assert.Less(t, len(log.String()), 1024)
	assert.NotContains(t, log.String(), secretMark)
}

func TestRequestLogWarnsOnlyOfSlowCalls(t *testing.T) {
	for _, c := range []struct {
		threshold, total, delayed time.Duration
		slow                      bool
	}{
		{time.Second, time.Second - 1, 0, false},
		{time.Second, time.Second, 0, true},
		{time.Second, time.Minute, time.Minute - time.Millisecond, false},
		{time.Second, time.Minute, time.Second, true},
		{0, never, 0, false},
	} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			var log strings.Builder
			observe := handlers.LogRequests(slog.New(slog.NewTextHandler(&log, nil)), c.threshold)
			observe(handlers.Outcome{RemoteAddr: new(net.TCPAddr), Total: c.total, Delayed: c.delayed})
			if c.slow {
				assert.Contains(t, log.String(), `level=WARN msg="slow request"`)
			} else {
				assert.Empty(t, log.String())
			}
		})
	}
}
