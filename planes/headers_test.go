package planes_test

import (
	"context"
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/planes"
	"github.com/sluice/sluice/protocol"
)

func describeCall(_ context.Context, c *handlers.Call) error {
	c.Append([]byte(c.ClientID() + "|"))
	c.Append(c.Body())
	return nil
}

func TestHeadersOfEveryKafkaRequestInEveryVersion(t *testing.T) {
	w := serve(t, planes.Limits{}, handlers.Fallback(describeCall)).dial()
	for key := range int16(kmsg.MaxKey + 1) {
		req := kmsg.RequestForKey(key)
		switch req.(type) {
		case nil, *kmsg.ApiVersionsRequest, *kmsg.SASLHandshakeRequest, *kmsg.SASLAuthenticateRequest:
			continue // Sluice answers these itself
		}
		if produce, ok := req.(*kmsg.ProduceRequest); ok {
			produce.Acks = 1
		}
		for version := range req.MaxVersion() + 1 {
			req.SetVersion(version)
			frame, want := encoded(req, 1), "test|"
			switch {
			case req.IsFlexible():
				want = "\x00" + want
			case key == int16(kmsg.ControlledShutdown) && version == 0:
				frame, want = prefixed(header(key, 0, 1)[:8], req.AppendTo(nil)), "|"
			}
			w.send(frame)
			require.Equal(t, want+string(req.AppendTo(nil)), string(w.reply(1)), "%s v%d", kmsg.NameForKey(key), version)
		}
	}
}

func TestOwnAPIChoosesItsFlexibleVersions(t *testing.T) {
	api := protocol.API{Key: testKey, MaxVersion: 1, Flexible: func(v int16) bool { return v >= 1 }}
	w := serve(t, planes.Limits{}, handlers.Raw(api, describeCall)).dial()
	twoTags := []byte{2, 0, 1, 'a', 9, 2, 'b', 'c'}
	w.send(request(testKey, 1, "old"), prefixed(header(testKey, 1, 2), twoTags, []byte("new")))
	assert.Equal(t, "test|old", string(w.reply(1)))
	assert.Equal(t, "\x00test|new", string(w.reply(2)))
}

func TestNullClientIDIsEmpty(t *testing.T) {
	w := serve(t, planes.Limits{}, raw(testKey, describeCall)).dial()
	w.send(request(testKey, 1, "named"), prefixed(kbin.AppendInt16(header(testKey, 0, 2)[:8], -1), []byte("null")))
	assert.Equal(t, "test|named", string(w.reply(1)))
	assert.Equal(t, "|null", string(w.reply(2)))
}

func TestAnyCorrelationIDIsEchoed(t *testing.T) {
	w := serve(t, planes.Limits{}).dial()
	for _, id := range []int32{0, -1, math.MinInt32, math.MaxInt32, 5, 5} {
		w.send(request(echoKey, id, "x"))
		assert.Equal(t, "x", string(w.reply(id)))
	}
}

func TestTrailingBytesInAFrameAreIgnored(t *testing.T) {
	w := serve(t, planes.Limits{}, handlers.Typed(0, 4, replyEmpty[*kmsg.HeartbeatRequest, *kmsg.HeartbeatResponse])).dial()
	w.send(prefixed(encoded(&kmsg.HeartbeatRequest{Group: "g"}, 1)[4:], []byte("left over")))
	assert.Equal(t, []byte{0, 0}, w.reply(1))
	w.expectServed()
}

func TestRequestSentByteByByte(t *testing.T) {
	w := serve(t, planes.Limits{}).dial()
	for _, b := range request(echoKey, 1, "in pieces") {
		w.send([]byte{b})
	}
	assert.Equal(t, "in pieces", string(w.reply(1)))
}
