package forward

import (
	"encoding/binary"
	"io"
	"net"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/internal/proxytest"
	"github.com/sluice/sluice/planes"
)

func liveHeap() int {
	runtime.GC()
	runtime.GC() // which empties the pools
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

// replyWithRecords answers a Fetch v4 without making a copy of records.
func replyWithRecords(link *proxytest.Link, records []byte) error {
	resp := kmsg.FetchResponse{Version: 4, Topics: []kmsg.FetchResponseTopic{{
		Partitions: []kmsg.FetchResponseTopicPartition{{}},
	}}}
	head := resp.AppendTo([]byte{0, 0, 0, 0, 0, 0, 0, 1}) // a link's first correlation id
	binary.BigEndian.PutUint32(head, uint32(len(head)-4+len(records)))
	binary.BigEndian.PutUint32(head[len(head)-4:], uint32(len(records)))
	_, err := (&net.Buffers{head, records}).WriteTo(link)
	return err
}

// readSlowly takes a reply at about 1 MB a second until hurry is closed, and returns its size.
func readSlowly(conn net.Conn, hurry <-chan struct{}) (size int64, err error) {
	var length uint32
	if err := binary.Read(conn, binary.BigEndian, &length); err != nil {
		return 0, err
	}
	for size < int64(length) && err == nil {
		select {
		case <-hurry:
		case <-time.After(60 * time.Millisecond):
		}
		var n int64
		n, err = io.CopyN(io.Discard, conn, min(64<<10, int64(length)-size))
		size += n
	}
	return size, err
}

func TestSlowConsumersDelayNoProducerAndStayWithinTheBudget(t *testing.T) {
	if testing.Short() {
		t.Skip("it moves some 200 MB")
	}
	const consumers, budget = 12, 48 << 20
	records := make([]byte, 16<<20) // one batch, which a broker sends whatever the limit
	broker := proxytest.StartScripted(t)
	opts := Options{Server: limited(planes.Limits{BudgetBytes: budget})}
	opts.Server.Data.Listeners = []planes.Listener{{SendBufferBytes: 64 << 10}}
	p := startProxy(t, broker.Addr, opts)
	before := liveHeap()

	var transfers sync.WaitGroup
	defer transfers.Wait()
	var finished atomic.Int32
	hurry := make(chan struct{})
	defer close(hurry)
	var links []*proxytest.Link
	for range consumers {
		consumer := proxytest.Dial(t, p.addr)
		proxytest.Send(t, consumer, &kmsg.FetchRequest{Version: 4, MaxBytes: 50 << 20}, 1)
		links = append(links, broker.Accept(t))
		transfers.Go(func() {
			size, err := readSlowly(consumer, hurry)
			finished.Add(1)
			if assert.NoError(t, err) {
				assert.Greater(t, size, int64(len(records)))
			}
		})
	}
	for _, link := range links {
		transfers.Go(func() { assert.NoError(t, replyWithRecords(link, records)) })
	}
	proxytest.Eventually(t, func() bool { return p.Server().Snapshot().Data.QueuedResponses > 0 })

	producer := proxytest.Dial(t, p.addr)
	var link *proxytest.Link
	for n := range int32(20) {
		proxytest.Send(t, producer, proxytest.Write(1, "t", n, 100_000), n)
		if link == nil {
			link = broker.Accept(t)
		}
		link.Reply(t, link.Next(t), new(kmsg.ProduceResponse))
		proxytest.Receive(t, producer, &kmsg.ProduceResponse{Version: 8})
	}
	assert.Zero(t, finished.Load(), "the producer waited for a consumer")
	assert.Less(t, liveHeap()-before, 2*budget)
}

func TestAFetchAsksForNoMoreThanTheLimit(t *testing.T) {
	broker := proxytest.StartScripted(t)
	consumer := proxytest.Dial(t, startProxy(t, broker.Addr, Options{}).addr)
	proxytest.Send(t, consumer, &kmsg.FetchRequest{Version: 4, MinBytes: 10 << 20, MaxBytes: 50 << 20}, 1)
	proxytest.Send(t, consumer, &kmsg.FetchRequest{Version: 4, MinBytes: 1, MaxBytes: 1000}, 2)
	link := broker.Accept(t)
	for _, want := range [][2]int32{{4_000_000, 4_000_000}, {1, 1000}} {
		req := link.Next(t).Request.(*kmsg.FetchRequest)
		assert.Equal(t, want, [2]int32{req.MinBytes, req.MaxBytes})
	}
}

func TestRequestsOfClientsThatGaveUpAreBounded(t *testing.T) {
	if testing.Short() {
		t.Skip("it moves some 200 MB")
	}
	const producers, inFlight, allowance = 12, 5, 64 << 20
	frame := proxytest.RequestFrame(proxytest.Write(1, "t", 0, 4_000_000), 1)
	broker := proxytest.StartScripted(t)
	p := startProxy(t, broker.Addr, Options{Server: limited(planes.Limits{CloseGrace: time.Millisecond})})
	before := liveHeap()
	var links []*proxytest.Link
	for range producers {
		producer := proxytest.Dial(t, p.addr)
		proxytest.Send(t, producer, proxytest.Write(1, "t", 0, 10), 1)
		links = append(links, broker.Accept(t)) // and then it reads no more
		for range inFlight {
			_, err := producer.Write(frame)
			require.NoError(t, err)
		}
		require.NoError(t, producer.Close())
		proxytest.Eventually(t, func() bool { return p.Server().Snapshot().Data.Connections == 0 })
	}
	assert.Less(t, liveHeap()-before, allowance+inFlight*len(frame)) // the last link may still be ending

	for range 1 + inFlight { // what did fit is still delivered
		links[0].Next(t)
	}
	proxytest.RequireClosed(t, links[0])
}
