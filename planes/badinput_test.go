package planes_test

import (
	"context"
	"errors"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/planes"
)

func misbehave(_ context.Context, c *handlers.Call) error {
	c.Append([]byte("half a reply"))
	switch string(c.Body()) {
	case "panic":
		panic("the handler blew up")
	case "exit":
		runtime.Goexit()
	case "delay twice":
		c.Delay(never, replyNow)
		c.Delay(never, replyNow)
	}
	return errors.New("the handler gave up")
}

func TestBadInputCostsOnlyItsConnectionAfterEarlierReplies(t *testing.T) {
	const heartbeat, metadata = int16(kmsg.Heartbeat), int16(kmsg.Metadata)
	for name, tc := range map[string]struct {
		input         []byte
		reason, cause string
	}{
		"negative length":     {kbin.AppendInt32(nil, -5), "bad_frame", "negative length -5"},
		"oversize length":     {kbin.AppendInt32(nil, 100<<20+1), "bad_frame", "above the limit"},
		"TLS":                 {[]byte{0x16, 3, 1, 2, 0, 1, 0, 1, 0xfc, 3, 3}, "bad_frame", "TLS"},
		"HTTP":                {[]byte("GET / HTTP/1.1\r\n\r\n"), "bad_frame", "HTTP"},
		"zero length":         {kbin.AppendInt32(nil, 0), "bad_request", "too short"},
		"short header":        {prefixed(header(echoKey, 0, 3)[:11]), "bad_request", "header"},
		"bad header tags":     {prefixed(header(heartbeat, 4, 3), []byte{1, 0, 100}), "bad_request", "header"},
		"unknown key":         {request(9999, 3, ""), "bad_request", "key 9999"},
		"negative key":        {request(-1, 3, ""), "bad_request", "key -1"},
		"unknown version":     {prefixed(header(heartbeat, 5, 3)), "bad_request", "Heartbeat v5"},
		"negative version":    {prefixed(header(heartbeat, -1, 3)), "bad_request", "Heartbeat v-1"},
		"short body":          {request(heartbeat, 3, "\x00\x09g"), "bad_request", "body"},
		"null string":         {request(heartbeat, 3, "\xff\xff\x00\x00\x00\x00\x00\x00"), "bad_request", "body"},
		"huge array count":    {request(metadata, 3, "\x7f\xff\xff\xff"), "bad_request", "body"},
		"long string":         {encoded(&kmsg.HeartbeatRequest{Version: 4, Group: strings.Repeat("g", 1<<15)}, 3), "bad_request", "32767"},
		"above a route's cap": {append(kbin.AppendInt32(nil, 1<<20+1), header(heartbeat, 0, 3)...), "bad_request", "route's limit"},
		"handler error":       {request(testKey, 3, ""), "handler_failed", "the handler gave up"},
		"handler panic":       {request(testKey, 3, "panic"), "handler_failed", "the handler blew up"},
		"handler Goexit":      {request(testKey, 3, "exit"), "handler_failed", "Goexit"},
		"Delay twice":         {request(testKey, 3, "delay twice"), "handler_failed", "Delay"},
	} {
		t.Run(name, func(t *testing.T) {
			lot := newParkingLot()
			srv := serve(t, planes.Limits{Processors: 1, Workers: 1}, lot.route(), raw(testKey, misbehave),
				handlers.Typed(0, 4, replyEmpty[*kmsg.HeartbeatRequest, *kmsg.HeartbeatResponse]),
				handlers.Typed(0, 12, replyEmpty[*kmsg.MetadataRequest, *kmsg.MetadataResponse]))
			bystander, w := srv.dial(), srv.dial()
			w.send(request(parkKey, 1, ""), request(echoKey, 2, ""), tc.input, request(echoKey, 4, ""))
			receive(t, lot).wake()
			w.expectReplies(1, 2)
			w.expectEOF()
			srv.awaitCloses(tc.reason, 1)
			srv.awaitLog(tc.cause)
			srv.awaitLog(w.LocalAddr().String())
			bystander.expectServed()
		})
	}
}

// Closing with unread input would send a reset, and destroy the part of the reply still in flight.
func TestLargeReplySurvivesAFloodOfGarbageBehindIt(t *testing.T) {
	w := serve(t, planes.Limits{}, raw(testKey, replyWithZeros(beyondSocketBuffers))).dial()
	w.send(request(testKey, 1, ""))
	sent := w.sendInBackground([]byte(strings.Repeat("\xff", 4<<20)))
	assert.Len(t, w.reply(1), beyondSocketBuffers)
	require.NoError(t, receive(t, sent))
	w.expectEOF()
}

func TestFaultsAreLoggedAtALimitedRateForEachReason(t *testing.T) {
	const faults, burst = 100, 10
	began := time.Now()
	srv := serve(t, planes.Limits{})
	for range faults {
		w := srv.dial()
		w.send(kbin.AppendInt32(nil, -1))
		w.expectEOF()
	}
	srv.awaitCloses("bad_frame", faults)
	lines := strings.Count(srv.log.String(), "bad_frame")
	assert.GreaterOrEqual(t, lines, burst)
	assert.LessOrEqual(t, lines, burst+1+int(time.Since(began).Seconds()))

	srv.dial().send(request(9999, 1, ""))
	srv.awaitLog("key 9999")
}

func TestHalfClosedClientGetsEveryReply(t *testing.T) {
	srv := serve(t, planes.Limits{}, raw(testKey, replyWithZeros(beyondSocketBuffers)))
	w := srv.dial()
	w.send(requests(echoKey, 1000), request(testKey, 1001, ""), request(echoKey, 1002, ""), request(echoKey, 1003, "cut short")[:20])
	w.halfClose()
	w.expectReplies(1, 1002)
	w.expectEOF()
	srv.awaitCloses("client_closed", 1)
}
