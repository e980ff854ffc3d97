package planes_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/planes"
	"github.com/sluice/sluice/planes/planestest"
)

func TestTypedRouteServesARealClient(t *testing.T) {
	srv := serve(t, planes.Limits{}, handlers.Typed(0, 12, func(_ context.Context, c *handlers.Call, req *kmsg.MetadataRequest, resp *kmsg.MetadataResponse) error {
		resp.ClusterID = new(fmt.Sprintf("%s v%d", c.ClientID(), req.Version))
		return nil
	}))
	client, err := kgo.NewClient(kgo.SeedBrokers(srv.Bootstrap()), kgo.ClientID("franz"))
	require.NoError(t, err)
	defer client.Close()
	resp, err := kmsg.NewPtrMetadataRequest().RequestWith(t.Context(), client.SeedBrokers()[0])
	require.NoError(t, err)
	assert.Equal(t, "franz v12", *resp.ClusterID)
	assert.EqualValues(t, -1, resp.ControllerID, "the response starts with its defaults")
}

func TestAbsentRecordsAreSentEmptyNeverNull(t *testing.T) {
	srv := serve(t, planes.Limits{}, handlers.Typed(4, 18, func(_ context.Context, _ *handlers.Call, _ *kmsg.FetchRequest, resp *kmsg.FetchResponse) error {
		resp.Topics = []kmsg.FetchResponseTopic{{Partitions: []kmsg.FetchResponseTopicPartition{{}, {ErrorCode: kerr.NotLeaderForPartition.Code}}}}
		return nil
	}))
	for version := int16(4); version <= 18; version++ {
		resp, err := (&kmsg.FetchRequest{Version: version}).RequestWith(t.Context(), srv)
		require.NoError(t, err)
		require.Len(t, resp.Topics[0].Partitions, 2)
		for _, p := range resp.Topics[0].Partitions {
			assert.Equal(t, []byte{}, p.RecordBatches, "v%d", version)
		}
	}
}

func TestFallbackTakesOnlyKeysWithoutARoute(t *testing.T) {
	w := serve(t, planes.Limits{}, handlers.Fallback(func(_ context.Context, c *handlers.Call) error {
		c.Append(fmt.Appendf(nil, "%d v%d %s", c.Key(), c.Version(), c.Body()))
		return nil
	})).dial()
	w.send(prefixed(header(20000, 77, 1), []byte("body")))
	assert.Equal(t, "20000 v77 body", string(w.reply(1)))
	w.expectServed()
	w.send(prefixed(header(echoKey, 1, 2)))
	w.expectEOF()
}

func TestFirstMiddlewareIsOutermost(t *testing.T) {
	bracket := func(before, after string) handlers.Middleware {
		return func(next handlers.Handler) handlers.Handler {
			return func(ctx context.Context, c *handlers.Call) error {
				c.Append([]byte(before))
				defer c.Append([]byte(after))
				return next(ctx, c)
			}
		}
	}
	mux := handlers.NewMux(raw(echoKey, echo), handlers.Fallback(echo))
	mux.Use(bracket("(", ")"), bracket("[", "]"))
	srv := planestest.Start(t, mux)
	for _, key := range []int16{echoKey, otherKey} {
		body, err := srv.Raw(t.Context(), key, 0, []byte("x"))
		require.NoError(t, err)
		assert.Equal(t, "([x])", string(body))
	}
}

func TestMiddlewareMayAnswerATypedRequestItself(t *testing.T) {
	mux := handlers.NewMux(handlers.Typed(0, 4, func(context.Context, *handlers.Call, *kmsg.HeartbeatRequest, *kmsg.HeartbeatResponse) error {
		return errors.New("the handler must not run")
	}))
	mux.Use(func(handlers.Handler) handlers.Handler {
		return func(_ context.Context, c *handlers.Call) error {
			c.Response().(*kmsg.HeartbeatResponse).ErrorCode = int16(c.Request().(*kmsg.HeartbeatRequest).Generation)
			return nil
		}
	})
	resp, err := (&kmsg.HeartbeatRequest{Version: 4, Generation: 30}).RequestWith(t.Context(), planestest.Start(t, mux))
	require.NoError(t, err)
	assert.EqualValues(t, 30, resp.ErrorCode)
}

func TestNoReplySendsNothingAndStaysOpen(t *testing.T) {
	w := serve(t, planes.Limits{}, raw(testKey, func(_ context.Context, c *handlers.Call) error {
		c.Append([]byte("unsent"))
		c.NoReply()
		return nil
	})).dial()
	w.send(request(echoKey, 1, ""), requests(testKey, 200), request(echoKey, 2, ""))
	w.expectReplies(1, 2)
}

func TestFramesOfManySizesArePipelinedIntact(t *testing.T) {
	sizes := []int{0, 1, 2030, 2048, 4096, 16 << 10, 65518, 64 << 10, 3, 1 << 20, 5 << 20, 0}
	body := func(i int) string { return strings.Repeat(string(rune('a'+i)), sizes[i]) }
	var stream []byte
	for i := range sizes {
		stream = append(stream, request(echoKey, int32(i), body(i))...)
	}
	w := serve(t, planes.Limits{}).dial()
	sent := w.sendInBackground(stream)
	for i, size := range sizes {
		intact := body(i) == string(w.reply(int32(i)))
		require.True(t, intact, "the body of %d bytes", size)
	}
	require.NoError(t, receive(t, sent))
}

func TestFinishedReplyIsNotHeldBehindABlockedHandler(t *testing.T) {
	g := newGate(t)
	w := serve(t, planes.Limits{Workers: 1}, g.route()).dial()
	w.send(requests(echoKey, 3), request(blockKey, 4, ""), request(echoKey, 5, ""))
	w.expectReplies(1, 3)
	g.open()
	w.expectReplies(4, 5)
}
