package planes_test

import (
	"context"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/planes"
	"github.com/sluice/sluice/protocol"
)

func produceFrame(version, acks int16, id int32, topic string) []byte {
	return encoded(&kmsg.ProduceRequest{Version: version, Acks: acks, Topics: []kmsg.ProduceRequestTopic{{
		Topic: topic, Partitions: []kmsg.ProduceRequestTopicPartition{{Records: []byte("records")}},
	}}}, id)
}

// countProduced fails every write to the topic "missing".
func countProduced(count *atomic.Int64) handlers.Route {
	return handlers.Typed(3, 13, func(_ context.Context, _ *handlers.Call, req *kmsg.ProduceRequest, resp *kmsg.ProduceResponse) error {
		count.Add(1)
		resp.Topics = []kmsg.ProduceResponseTopic{{Topic: req.Topics[0].Topic, Partitions: make([]kmsg.ProduceResponseTopicPartition, 2)}}
		if req.Topics[0].Topic == "missing" {
			resp.Topics[0].Partitions[1].ErrorCode = kerr.UnknownTopicOrPartition.Code
		}
		return nil
	})
}

func TestAcksZeroIsNeverAnswered(t *testing.T) {
	var count atomic.Int64
	for name, route := range map[string]handlers.Route{
		"typed":    countProduced(&count),
		"raw":      handlers.Raw(protocol.API{Key: 0, MinVersion: 3, MaxVersion: 13}, echo),
		"fallback": handlers.Fallback(echo),
	} {
		t.Run(name, func(t *testing.T) {
			w := serve(t, planes.Limits{}, route).dial()
			for version := int16(3); version <= 13; version++ {
				w.send(produceFrame(version, 0, 1, "t"), produceFrame(version, 1, 2, "t"))
				w.reply(2)
			}
		})
	}
	assert.EqualValues(t, 22, count.Load())
}

func TestFailedAcksZeroClosesTheConnection(t *testing.T) {
	var count atomic.Int64
	srv := serve(t, planes.Limits{}, countProduced(&count))
	w := srv.dial()
	w.send(produceFrame(9, 1, 1, "missing"), produceFrame(9, 0, 2, "missing"), produceFrame(9, 1, 3, "t"))
	w.reply(1)
	w.expectEOF()
	srv.awaitCloses("produce_failed", 1)
	srv.awaitLog("UNKNOWN_TOPIC_OR_PARTITION")
	assert.EqualValues(t, 2, count.Load())
}

func TestAcksZeroReceivedBeforeTheClientLeavesAllRun(t *testing.T) {
	const writes = 500
	for name, leave := range map[string]func(*wire){
		"close":      func(w *wire) { _ = w.Close() },
		"half-close": (*wire).halfClose,
		"reset":      (*wire).reset,
	} {
		t.Run(name, func(t *testing.T) {
			var count atomic.Int64
			g := newGate(t)
			srv := serve(t, planes.Limits{}, countProduced(&count), g.route())
			w := srv.dial()
			w.send(request(blockKey, 1, ""))
			receive(t, g.entered)
			// The reply in the middle cannot be delivered, which must not cost the writes behind it.
			var stream []byte
			for i := range int32(writes) {
				if stream = append(stream, produceFrame(9, 0, i, "t")...); i == writes/2 {
					stream = append(stream, request(echoKey, 2, "")...)
				}
			}
			w.send(stream, produceFrame(9, 0, 0, "cut short")[:20])
			srv.await("the writes have arrived", func(p planes.PlaneStats) bool { return p.BudgetUsedBytes >= len(stream) })
			leave(w)
			g.open()
			srv.awaitEmpty()
			assert.EqualValues(t, writes, count.Load())
		})
	}
}

func TestAcksZeroStillInTheSocketAtACloseAllRun(t *testing.T) {
	const writes = 20_000
	var count atomic.Int64
	srv := serve(t, planes.Limits{}, countProduced(&count))
	var stream []byte
	for i := range int32(writes) {
		stream = append(stream, produceFrame(9, 0, i, "t")...)
	}
	w := srv.dial()
	w.send(stream)
	_ = w.Close()
	srv.awaitCloses("client_closed", 1)
	assert.EqualValues(t, writes, count.Load())
}
