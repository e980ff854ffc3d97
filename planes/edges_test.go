package planes_test

import (
	"context"
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/planes"
)

// padded fills a frame to a size with trailing bytes, which servers ignore.
func padded(frame []byte, size int) []byte {
	return prefixed(frame[4:], make([]byte, size+4-len(frame)))
}

func TestEachSizeLimitServesItsLastValueAndNamesItselfAboveIt(t *testing.T) {
	sized := func(frame []byte) func(int) []byte { return func(size int) []byte { return padded(frame, size) } }
	file := newRegionFile(t, 1)
	for name, tc := range map[string]struct {
		limit   int
		request func(size int) []byte
	}{
		"a plane's frame":   {2 << 20, sized(request(testKey, 1, ""))},
		"a route's own cap": {1000, sized(request(otherKey, 1, ""))},
		"a typed request":   {1 << 20, sized(encoded(&kmsg.HeartbeatRequest{}, 1))},
		"ApiVersions":       {64 << 10, sized(encoded(&kmsg.ApiVersionsRequest{}, 1))},
		"SaslHandshake":     {64 << 10, sized(encoded(&kmsg.SASLHandshakeRequest{Version: 1}, 1))},
		"a request's string": {math.MaxInt16, func(size int) []byte {
			return encoded(&kmsg.HeartbeatRequest{Version: 4, Group: strings.Repeat("g", size)}, 1)
		}},
		"a reply's string": {math.MaxInt16, func(size int) []byte {
			return encoded(&kmsg.JoinGroupRequest{SessionTimeoutMillis: int32(size)}, 1)
		}},
		"elements of a Produce": {100_000, func(size int) []byte {
			topics := []kmsg.ProduceRequestTopic{{Partitions: make([]kmsg.ProduceRequestTopicPartition, size-1)}}
			return encoded(&kmsg.ProduceRequest{Version: 3, Acks: 1, Topics: topics}, 1)
		}},
		"regions of a reply": {16_384, func(size int) []byte { return request(quickKey, 1, string(kbin.AppendInt32(nil, int32(size)))) }},
	} {
		t.Run(name, func(t *testing.T) {
			srv := serve(t, planes.Limits{MaxRequestBytes: 2 << 20},
				raw(testKey, replyWithZeros(0)), raw(otherKey, replyWithZeros(0)).MaxRequestBytes(1000),
				handlers.Typed(0, 4, replyEmpty[*kmsg.HeartbeatRequest, *kmsg.HeartbeatResponse]),
				handlers.Typed(3, 3, replyEmpty[*kmsg.ProduceRequest, *kmsg.ProduceResponse]),
				handlers.Typed(0, 0, func(_ context.Context, _ *handlers.Call, req *kmsg.JoinGroupRequest, resp *kmsg.JoinGroupResponse) error {
					resp.MemberID = strings.Repeat("m", int(req.SessionTimeoutMillis))
					return nil
				}),
				raw(quickKey, func(_ context.Context, c *handlers.Call) error {
					for range (&kbin.Reader{Src: c.Body()}).Int32() {
						c.AppendFile(file.region(0, 1))
					}
					return nil
				}))
			w := srv.dial()
			w.send(tc.request(tc.limit))
			w.reply(1)
			w.sendInBackground(tc.request(tc.limit + 1))
			w.expectEOF()
			srv.awaitLog(fmt.Sprint(" ", tc.limit))
		})
	}
}

func TestLoginServesAFrameOfItsCapAndNamesItAbove(t *testing.T) {
	srv := serveLogin(t, 0, planes.Limits{MaxLoginBytes: 1000})
	w, hello := srv.dial(), encoded(&kmsg.ApiVersionsRequest{}, 1)
	w.send(padded(hello, 1000))
	w.reply(1)
	w.send(padded(hello, 1001))
	w.expectEOF()
	srv.awaitLog("limit of 1000 bytes")
}
