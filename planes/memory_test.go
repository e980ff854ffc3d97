package planes_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/planes"
)

func underRaceDetector() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

func TestPoisonShowsAUseAfterFreeAndKeepPreventsIt(t *testing.T) {
	for name, tc := range map[string]struct {
		before func(*handlers.Call)
		want   string
	}{
		"borrowed": {func(*handlers.Call) {}, "\xdb\xdb\xdb\xdb"},
		"kept":     {(*handlers.Call).Keep, "body"},
	} {
		t.Run(name, func(t *testing.T) {
			bodies := make(chan []byte, 1)
			srv := serve(t, planes.Limits{}, raw(testKey, func(_ context.Context, c *handlers.Call) error {
				tc.before(c)
				bodies <- c.Body()
				return nil
			}))
			w := srv.dial()
			w.send(request(echoKey, 1, ""), request(testKey, 2, "body"), request(echoKey, 3, ""))
			w.expectReplies(1, 3)
			require.NoError(t, w.Close())
			srv.awaitEmpty()
			assert.Equal(t, tc.want, string(receive(t, bodies)))
		})
	}
}

func TestAllocationsOnTheHotPath(t *testing.T) {
	if underRaceDetector() {
		t.Skip("the race detector makes pools drop what they are given")
	}
	cfg := bothPlanes(raw(quickKey, echo).NonBlocking(), handlers.Typed(0, 4, replyEmpty[*kmsg.HeartbeatRequest, *kmsg.HeartbeatResponse]))
	cfg.APIStats = true
	srv := listenOrFail(t, cfg) // planestest's poisoning would stop buffers from being reused
	inBackground(srv.Serve)
	w := dial(t, srv.Addr("data"))
	heartbeat, large := encoded(&kmsg.HeartbeatRequest{}, 1), strings.Repeat("x", 256<<10)
	for _, tc := range []struct {
		name                 string
		frame                []byte
		replyBytes, inFlight int
		allocations          float64 // a request, besides a sixteenth for its Call
	}{
		{"raw", request(echoKey, 1, "ping"), 12, 1, 0},
		{"raw and pipelined", request(echoKey, 1, "ping"), 12, 16, 0},
		{"raw and large", request(echoKey, 1, large), 8 + len(large), 1, 0},
		{"raw on the processor", request(quickKey, 1, "ping"), 12, 1, 0},
		{"typed", heartbeat, 10, 1, 2}, // the two messages, which a run reuses
		{"typed and pipelined", heartbeat, 10, 16, 2.0 / 16},
	} {
		const rounds = 1000
		frames, replies := bytes.Repeat(tc.frame, tc.inFlight), make([]byte, tc.inFlight*tc.replyBytes)
		mallocs := func() uint64 {
			for range rounds {
				_, err := w.Write(frames)
				if err == nil {
					_, err = io.ReadFull(w.Conn, replies)
				}
				if err != nil {
					t.Fatal(err)
				}
			}
			var stats runtime.MemStats
			runtime.ReadMemStats(&stats)
			return stats.Mallocs
		}
		warm := mallocs()
		assert.Less(t, float64(mallocs()-warm)/float64(rounds*tc.inFlight), tc.allocations+0.25, tc.name)
	}
}

func TestReusedMessagesArriveCleanAndKeptOnesAreLeftAlone(t *testing.T) {
	const count, keptID = 32, 5
	var kept *kmsg.MetadataRequest
	mux := handlers.NewMux(handlers.Typed(0, 12, func(_ context.Context, c *handlers.Call, req *kmsg.MetadataRequest, resp *kmsg.MetadataResponse) error {
		want := topicsRequest(c.CorrelationID())
		assert.Equal(t, want.AppendTo(nil), req.AppendTo(nil))
		assert.Equal(t, want.ResponseKind(), resp)
		resp.ControllerID, resp.Brokers = 7, []kmsg.MetadataResponseBroker{{NodeID: 7}}
		if c.CorrelationID() == keptID {
			c.Keep()
			kept = req
		} else if kept != nil {
			assert.Equal(t, topicsRequest(keptID).AppendTo(nil), kept.AppendTo(nil))
		}
		return nil
	}))
	// planestest's poisoning would stop messages from being reused.
	srv := listenOrFail(t, planes.Config{Data: planes.Plane{Mux: mux, Listeners: []planes.Listener{{Addr: "127.0.0.1:0"}}}})
	inBackground(srv.Serve)
	var frames []byte
	for id := range int32(count) {
		frames = append(frames, encoded(topicsRequest(id), id)...)
	}
	w := dial(t, srv.Addr("data"))
	w.send(frames)
	w.expectReplies(0, count-1)
}

// topicsRequest varies the version, and alternates between naming a topic and asking for all.
func topicsRequest(id int32) *kmsg.MetadataRequest {
	req := &kmsg.MetadataRequest{Version: int16(4 + id%9)}
	if id%2 == 1 {
		req.Topics = []kmsg.MetadataRequestTopic{{Topic: new(fmt.Sprint("topic-", id))}}
	}
	return req
}
