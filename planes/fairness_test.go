package planes_test

import (
	"context"
	"encoding/binary"
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kbin"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/planes"
)

// The slow clients here stop altogether until the small ones have been served, so no clock decides the result.

const fairBudget, largeBytes = 32 << 20, 12 << 20

// sized asks replyAsAsked for a reply of so many bytes.
func sized(key int16, id int32, bytes int) []byte {
	return request(key, id, string(kbin.AppendInt32(nil, int32(bytes))))
}

func askedBytes(c *handlers.Call) int { return int(binary.BigEndian.Uint32(c.Body())) }

func replyAsAsked(_ context.Context, c *handlers.Call) error {
	c.Append(make([]byte, askedBytes(c)))
	return nil
}

func (w *wire) expectMebibyteEchoed() {
	w.t.Helper()
	w.sendInBackground(request(echoKey, 1, strings.Repeat("x", 1<<20)))
	require.Len(w.t, w.reply(1), 1<<20)
}

// readAll reads a reply of the given size from every client at once.
func readAll(t *testing.T, clients []*wire, replyBytes int) {
	t.Helper()
	var results []<-chan error
	for _, w := range clients {
		results = append(results, inBackground(func() error {
			_, err := io.CopyN(io.Discard, w, int64(8+replyBytes))
			return err
		}))
	}
	for _, result := range results {
		require.NoError(t, <-result)
	}
}

func TestSlowLargeUploadsDelayNoSmallRequestAndAllComplete(t *testing.T) {
	srv := serve(t, planes.Limits{BudgetBytes: fairBudget}, raw(testKey, ignore))
	frame, g := request(testKey, 1, strings.Repeat("x", largeBytes)), newGate(t)
	var uploaders []*wire
	for range 6 {
		w := srv.dial()
		uploaders = append(uploaders, w)
		go func() {
			_, _ = w.Write(frame[:len(frame)-1])
			<-g.opened.Done()
			_, _ = w.Write(frame[len(frame)-1:])
		}()
	}
	srv.await("they have filled their share", func(p planes.PlaneStats) bool {
		return p.PausedConnections >= 3 && p.BudgetUsedBytes > fairBudget/2
	})
	srv.dial().expectMebibyteEchoed()
	g.open()
	readAll(t, uploaders, 0)
}

func TestSlowReadersOfLargeRepliesDelayNoSmallRequestAndAllComplete(t *testing.T) {
	srv := serve(t, planes.Limits{BudgetBytes: fairBudget, Workers: 1}, raw(testKey, replyAsAsked))
	regular := srv.dial()
	regular.send(sized(testKey, 1, 100))
	regular.reply(1)
	var readers []*wire
	for i := range 6 {
		readers = append(readers, srv.dial())
		readers[i].send(sized(testKey, 1, largeBytes))
	}
	srv.await("they wait", func(p planes.PlaneStats) bool { return p.QueuedResponses > 0 && p.QueuedRequests == 0 })
	srv.dial().expectMebibyteEchoed()
	regular.send(sized(testKey, 2, 1<<20))
	regular.reply(2)
	assert.Less(t, srv.Snapshot().Data.BudgetUsedBytes, fairBudget/2+4<<20, "they take turns")
	readAll(t, readers, largeBytes)
}

func TestBurstToQuietConsumersTakesTurns(t *testing.T) {
	srv := serve(t, planes.Limits{BudgetBytes: fairBudget, Workers: 1}, raw(testKey, replyAsAsked))
	var consumers []*wire
	for i := range 6 {
		consumers = append(consumers, srv.dial())
		consumers[i].send(sized(testKey, 1, 0))
		consumers[i].reply(1)
	}
	for _, w := range consumers {
		w.send(sized(testKey, 2, largeBytes))
	}
	srv.await("two replies are made", func(p planes.PlaneStats) bool {
		return p.QueuedResponses == 2 && p.PausedConnections+p.QueuedRequests == 0 && p.Waiting["reply_memory"] == 4
	})
	readAll(t, consumers, largeBytes)
}

func TestPendingTLSRecordsAreCounted(t *testing.T) {
	const recordBytes = 16 << 10
	t.Run("half received", func(t *testing.T) {
		srv := serveTLS(t, planes.Limits{})
		plain := srv.dial()
		plain.secured(srv.client).expectServed()
		plain.send([]byte{0x17, 3, 3, recordBytes >> 8, 0, 1, 2, 3})
		srv.await("the record is counted", func(p planes.PlaneStats) bool { return p.BudgetUsedBytes == recordBytes })
		plain.reset()
		srv.awaitEmpty()
	})
	t.Run("unsent", func(t *testing.T) {
		f := newRegionFile(t, beyondSocketBuffers)
		srv := serveTLS(t, planes.Limits{}, raw(testKey, func(_ context.Context, c *handlers.Call) error {
			c.AppendFile(f.region(0, len(f.data)))
			return nil
		}))
		w := srv.dialTLS()
		w.send(request(testKey, 1, ""))
		srv.await("the records are counted", func(p planes.PlaneStats) bool { return p.BudgetUsedBytes > 3*recordBytes })
		w.reply(1)
		srv.await("and then not", func(p planes.PlaneStats) bool { return p.BudgetUsedBytes == 0 })
	})
}
