package main

import (
	"net"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestPipelinedRequestsAllReachUpstreamBeforeAnyReply(t *testing.T) {
	broker := startScripted(t)
	client := dial(t, startProxy(t, broker.addr).addr)
	const count = 12
	acks := func(n int32) int16 { return int16(n % 3 % 2) } // 0, 1, 0, 0, 1, ...
	for n := range int32(count) {
		send(t, client, write(acks(n), "t", n, 10), 100+n)
	}
	send(t, client, &kmsg.ApiVersionsRequest{}, 7) // answered by the proxy, but in its turn

	link := broker.accept(t)
	var arrived []*received
	for n := range int32(count) {
		arrived = append(arrived, link.next(t))
		require.Equal(t, n, arrived[n].partition())
		require.Equal(t, "test", arrived[n].clientID)
	}
	for n := int32(1); n < count; n += 3 {
		link.reply(t, arrived[n], &kmsg.ProduceResponse{ThrottleMillis: n})
	}
	for n := int32(1); n < count; n += 3 {
		resp := kmsg.ProduceResponse{Version: 8}
		assert.Equal(t, 100+n, receive(t, client, &resp))
		assert.Equal(t, n, resp.ThrottleMillis)
	}
	assert.EqualValues(t, 7, receive(t, client, new(kmsg.ApiVersionsResponse)))
}

func TestOneWorkerServesManyWaitingRequests(t *testing.T) {
	broker := startScripted(t)
	p := startProxy(t, broker.addr, "--override", "num.io.threads=1")
	require.Equal(t, 1, p.listeners.server.Snapshot().Data.Limits.Workers)
	var clients []net.Conn
	var links []*scriptedLink
	for n := range int32(100) {
		clients = append(clients, dial(t, p.addr))
		send(t, clients[n], write(1, "t", n, 10), n)
		links = append(links, broker.accept(t))
	}
	for n := int32(99); n >= 0; n-- {
		links[n].reply(t, links[n].next(t), new(kmsg.ProduceResponse))
		assert.Equal(t, n, receive(t, clients[n], &kmsg.ProduceResponse{Version: 8}))
	}
}

func TestAcksZeroWritesAllArriveAfterTheClientCloses(t *testing.T) {
	broker := startScripted(t)
	client := dial(t, startProxy(t, broker.addr).addr)
	const count = 5000
	var frames []byte
	for n := range int32(count) {
		frames = append(frames, requestFrame(write(0, "t", n, 1000), n)...)
	}
	go func() {
		_, _ = client.Write(frames)
		_ = client.Close()
	}()
	link := broker.accept(t)
	for n := range int32(count) {
		require.Equal(t, n, link.next(t).partition())
	}
	requireClosed(t, link)
}

func TestAcksZeroIsHeldBackByAStalledUpstreamAndLosesNothing(t *testing.T) {
	broker := startScripted(t)
	client := dial(t, startProxy(t, broker.addr).addr)
	var sent int32
	for ; ; sent++ {
		require.Less(t, sent, int32(2000), "the proxy took 128 MiB that upstream had not read")
		require.NoError(t, client.SetWriteDeadline(time.Now().Add(300*time.Millisecond)))
		if _, err := client.Write(requestFrame(write(0, "t", sent, 64<<10), sent)); err != nil {
			require.ErrorIs(t, err, os.ErrDeadlineExceeded)
			break
		}
	}
	require.NoError(t, client.Close())
	link := broker.accept(t)
	for n := range sent {
		require.Equal(t, n, link.next(t).partition())
	}
	requireClosed(t, link)
}

func TestDrainWaitsForUpstreamToReadAcksZeroWrites(t *testing.T) {
	broker := startScripted(t)
	p := startProxy(t, broker.addr)
	client := dial(t, p.addr)
	const count = 20
	for n := range int32(count) {
		send(t, client, write(0, "t", n, 1000), n)
	}
	send(t, client, &kmsg.ApiVersionsRequest{}, count)
	receive(t, client, new(kmsg.ApiVersionsResponse)) // so the proxy has them all
	require.NoError(t, client.Close())
	stopped := make(chan error, 1)
	go func() { stopped <- p.stop() }()

	link := broker.accept(t)
	for n := range int32(count) {
		require.Equal(t, n, link.next(t).partition())
	}
	requireClosed(t, link)
	require.Empty(t, stopped, "only upstream's close shows that it has read everything")
	require.NoError(t, link.Close())
	assert.NoError(t, <-stopped)
}

func TestUpstreamCloseIsPassedOn(t *testing.T) {
	broker := startScripted(t)
	p := startProxy(t, broker.addr)

	t.Run("to an acks=0 producer", func(t *testing.T) {
		client := dial(t, p.addr)
		send(t, client, write(0, "t", 0, 10), 1)
		require.NoError(t, broker.accept(t).Close())
		requireClosed(t, client)
	})
	t.Run("after the replies that came before it", func(t *testing.T) {
		client := dial(t, p.addr)
		send(t, client, write(1, "t", 0, 10), 1)
		send(t, client, write(1, "t", 0, 10), 2)
		link := broker.accept(t)
		first, _ := link.next(t), link.next(t)
		link.reply(t, first, new(kmsg.ProduceResponse))
		require.NoError(t, link.Close())
		assert.EqualValues(t, 1, receive(t, client, &kmsg.ProduceResponse{Version: 8}))
		requireClosed(t, client)
	})
}

func TestBadReplyClosesItsConnection(t *testing.T) {
	broker := startScripted(t)
	p := startProxy(t, broker.addr)
	for name, reply := range map[string]string{
		"too long":             "\x7f\xff\xff\xff\x00\x00\x00\x01",
		"too short":            "\x00\x00\x00\x00\x00\x00\x00\x01",
		"wrong correlation id": "\x00\x00\x00\x04\x00\x00\x00\x09",
		"malformed":            "\x00\x00\x00\x05\x00\x00\x00\x01\x00",
	} {
		t.Run(name, func(t *testing.T) {
			client := dial(t, p.addr)
			send(t, client, write(1, "t", 0, 10), 1)
			_, err := broker.accept(t).Write([]byte(reply))
			require.NoError(t, err)
			requireClosed(t, client)
		})
	}
}

func TestLargeRepliesGiveBackTheirRoom(t *testing.T) {
	broker := startScripted(t)
	client := dial(t, startProxy(t, broker.addr).addr)
	fetch := &kmsg.FetchRequest{Version: 4}
	records := make([]byte, 16<<20)
	send(t, client, fetch, 0)
	link := broker.accept(t)
	for range 9 { // more in all than a broker has room for at once
		link.reply(t, link.next(t), &kmsg.FetchResponse{Topics: []kmsg.FetchResponseTopic{{
			Partitions: []kmsg.FetchResponseTopicPartition{{RecordBatches: records}},
		}}})
		resp := kmsg.FetchResponse{Version: 4}
		receive(t, client, &resp)
		require.Len(t, resp.Topics[0].Partitions[0].RecordBatches, len(records))
		send(t, client, fetch, 0)
	}
}
