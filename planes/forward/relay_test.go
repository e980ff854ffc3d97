package forward

import (
	"bytes"
	"context"
	"crypto/tls"
	"io"
	"net"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/internal/buffer"
	"github.com/sluice/sluice/internal/proxytest"
	"github.com/sluice/sluice/internal/testcert"
	"github.com/sluice/sluice/planes"
)

func TestPipelinedRequestsAllReachUpstreamBeforeAnyReply(t *testing.T) {
	broker := proxytest.StartScripted(t)
	client := proxytest.Dial(t, startProxy(t, broker.Addr, Options{}).addr)
	const count = 12
	acks := func(n int32) int16 { return int16(n % 3 % 2) } // 0, 1, 0, 0, 1, ...
	for n := range int32(count) {
		proxytest.Send(t, client, proxytest.Write(acks(n), "t", n, 10), 100+n)
	}
	proxytest.Send(t, client, &kmsg.ApiVersionsRequest{}, 7) // answered by the proxy, but in its turn

	link := broker.Accept(t)
	var arrived []*proxytest.Received
	for n := range int32(count) {
		arrived = append(arrived, link.Next(t))
		require.Equal(t, n, arrived[n].Partition())
		require.Equal(t, "test", arrived[n].ClientID)
	}
	for n := int32(1); n < count; n += 3 {
		link.Reply(t, arrived[n], &kmsg.ProduceResponse{ThrottleMillis: n})
	}
	for n := int32(1); n < count; n += 3 {
		resp := kmsg.ProduceResponse{Version: 8}
		assert.Equal(t, 100+n, proxytest.Receive(t, client, &resp))
		assert.Equal(t, n, resp.ThrottleMillis)
	}
	assert.EqualValues(t, 7, proxytest.Receive(t, client, new(kmsg.ApiVersionsResponse)))
}

func TestOneWorkerServesManyWaitingRequests(t *testing.T) {
	broker := proxytest.StartScripted(t)
	p := startProxy(t, broker.Addr, Options{Server: limited(planes.Limits{Workers: 1})})
	require.Equal(t, 1, p.Server().Snapshot().Data.Limits.Workers)
	var clients []net.Conn
	var links []*proxytest.Link
	for n := range int32(100) {
		clients = append(clients, proxytest.Dial(t, p.addr))
		proxytest.Send(t, clients[n], proxytest.Write(1, "t", n, 10), n)
		links = append(links, broker.Accept(t))
	}
	for n := int32(99); n >= 0; n-- {
		links[n].Reply(t, links[n].Next(t), new(kmsg.ProduceResponse))
		assert.Equal(t, n, proxytest.Receive(t, clients[n], &kmsg.ProduceResponse{Version: 8}))
	}
}

func TestAcksZeroWritesAllArriveAfterTheClientCloses(t *testing.T) {
	broker := proxytest.StartScripted(t)
	client := proxytest.Dial(t, startProxy(t, broker.Addr, Options{}).addr)
	const count = 5000
	var frames []byte
	for n := range int32(count) {
		frames = append(frames, proxytest.RequestFrame(proxytest.Write(0, "t", n, 1000), n)...)
	}
	go func() {
		_, _ = client.Write(frames)
		_ = client.Close()
	}()
	link := broker.Accept(t)
	for n := range int32(count) {
		require.Equal(t, n, link.Next(t).Partition())
	}
	proxytest.RequireClosed(t, link)
}

func TestAcksZeroIsHeldBackByAStalledUpstreamAndLosesNothing(t *testing.T) {
	broker := proxytest.StartScripted(t)
	client := proxytest.Dial(t, startProxy(t, broker.Addr, Options{}).addr)
	var sent int32
	for ; ; sent++ {
		require.Less(t, sent, int32(2000), "the proxy took 128 MiB that upstream had not read")
		require.NoError(t, client.SetWriteDeadline(time.Now().Add(300*time.Millisecond)))
		if _, err := client.Write(proxytest.RequestFrame(proxytest.Write(0, "t", sent, 64<<10), sent)); err != nil {
			require.ErrorIs(t, err, os.ErrDeadlineExceeded)
			break
		}
	}
	require.NoError(t, client.Close())
	link := broker.Accept(t)
	for n := range sent {
		require.Equal(t, n, link.Next(t).Partition())
	}
	proxytest.RequireClosed(t, link)
}

func TestDrainWaitsForUpstreamToReadAcksZeroWrites(t *testing.T) {
	broker := proxytest.StartScripted(t)
	p := startProxy(t, broker.Addr, Options{})
	client := proxytest.Dial(t, p.addr)
	const count = 20
	for n := range int32(count) {
		proxytest.Send(t, client, proxytest.Write(0, "t", n, 1000), n)
	}
	proxytest.Send(t, client, &kmsg.ApiVersionsRequest{}, count)
	proxytest.Receive(t, client, new(kmsg.ApiVersionsResponse)) // so the proxy has them all
	require.NoError(t, client.Close())
	stopped := make(chan error, 1)
	go func() { stopped <- p.stop() }()

	link := broker.Accept(t)
	for n := range int32(count) {
		require.Equal(t, n, link.Next(t).Partition())
	}
	proxytest.RequireClosed(t, link)
	require.Empty(t, stopped, "only upstream's close shows that it has read everything")
	require.NoError(t, link.Close())
	assert.NoError(t, <-stopped)
}

func TestUpstreamCloseIsPassedOn(t *testing.T) {
	broker := proxytest.StartScripted(t)
	p := startProxy(t, broker.Addr, Options{})

	t.Run("to an acks=0 producer", func(t *testing.T) {
		client := proxytest.Dial(t, p.addr)
		proxytest.Send(t, client, proxytest.Write(0, "t", 0, 10), 1)
		require.NoError(t, broker.Accept(t).Close())
		proxytest.RequireClosed(t, client)
	})
	t.Run("after the replies that came before it", func(t *testing.T) {
		client := proxytest.Dial(t, p.addr)
		proxytest.Send(t, client, proxytest.Write(1, "t", 0, 10), 1)
		proxytest.Send(t, client, proxytest.Write(1, "t", 0, 10), 2)
		link := broker.Accept(t)
		first, _ := link.Next(t), link.Next(t)
		link.Reply(t, first, new(kmsg.ProduceResponse))
		require.NoError(t, link.Close())
		assert.EqualValues(t, 1, proxytest.Receive(t, client, &kmsg.ProduceResponse{Version: 8}))
		proxytest.RequireClosed(t, client)
	})
}

func TestBadReplyClosesItsConnection(t *testing.T) {
	broker := proxytest.StartScripted(t)
	p := startProxy(t, broker.Addr, Options{})
	for name, reply := range map[string]string{
		"too long":             "\x7f\xff\xff\xff\x00\x00\x00\x01",
		"too short":            "\x00\x00\x00\x00\x00\x00\x00\x01",
		"wrong correlation id": "\x00\x00\x00\x04\x00\x00\x00\x09",
		"malformed":            "\x00\x00\x00\x05\x00\x00\x00\x01\x00",
	} {
		t.Run(name, func(t *testing.T) {
			client := proxytest.Dial(t, p.addr)
			proxytest.Send(t, client, proxytest.Write(1, "t", 0, 10), 1)
			_, err := broker.Accept(t).Write([]byte(reply))
			require.NoError(t, err)
			proxytest.RequireClosed(t, client)
		})
	}
}

func TestLargeRepliesGiveBackTheirRoom(t *testing.T) {
	broker := proxytest.StartScripted(t)
	p := startProxy(t, broker.Addr, Options{Server: limited(planes.Limits{BudgetBytes: 12 << 20})})
	client := proxytest.Dial(t, p.addr)
	fetch := &kmsg.FetchRequest{Version: 4}
	records := make([]byte, 2<<20)
	proxytest.Send(t, client, fetch, 0)
	link := broker.Accept(t)
	for range 9 { // more in all than the budget
		link.Reply(t, link.Next(t), &kmsg.FetchResponse{Topics: []kmsg.FetchResponseTopic{{
			Partitions: []kmsg.FetchResponseTopicPartition{{RecordBatches: records}},
		}}})
		resp := kmsg.FetchResponse{Version: 4}
		proxytest.Receive(t, client, &resp)
		require.Len(t, resp.Topics[0].Partitions[0].RecordBatches, len(records))
		proxytest.Send(t, client, fetch, 0)
	}
}

func TestALargeReplyToAClientThatLeftDoesNotCostItsWrites(t *testing.T) {
	broker := proxytest.StartScripted(t)
	p := startProxy(t, broker.Addr, Options{Server: limited(planes.Limits{CloseGrace: time.Millisecond})})
	client := proxytest.Dial(t, p.addr)
	proxytest.Send(t, client, &kmsg.FetchRequest{Version: 4}, 1)
	proxytest.Send(t, client, proxytest.Write(0, "t", 7, 1000), 2)
	require.NoError(t, client.Close())
	link := broker.Accept(t)
	proxytest.Eventually(t, func() bool { return p.Server().Snapshot().Data.Connections == 0 })

	require.NoError(t, replyWithRecords(link, make([]byte, 16<<20))) // more than the sockets hold
	link.Next(t)
	assert.EqualValues(t, 7, link.Next(t).Partition())
	proxytest.RequireClosed(t, link)
}

func recordsOf(req kmsg.Request) *[]byte {
	return &req.(*kmsg.ProduceRequest).Topics[0].Partitions[0].Records
}

func TestLargeWritesArriveWholeAfterTheirCallsHaveEnded(t *testing.T) {
	t.Cleanup(buffer.StartPoisoning())
	const count, size = 8, 1_000_000 // more than the sockets hold
	broker := proxytest.StartScripted(t)
	p := startProxy(t, broker.Addr, Options{Server: limited(planes.Limits{CloseGrace: time.Millisecond})})
	client := proxytest.Dial(t, p.addr)
	proxytest.Send(t, client, proxytest.Write(1, "t", 0, 10), 0)
	link := broker.Accept(t)
	for n := range int32(count) {
		proxytest.Send(t, client, proxytest.Write(1, "t", n, size), n)
	}
	require.NoError(t, client.Close())
	proxytest.Eventually(t, func() bool { return p.Server().Snapshot().Data.Connections == 0 })

	link.Next(t)
	for n := range int32(count) {
		arrived := link.Next(t)
		require.Equal(t, n, arrived.Partition())
		require.Equal(t, size, bytes.Count(*recordsOf(arrived.Request), []byte{0}))
	}
}

func TestALargeWriteIsSentAsMiddlewareLeftIt(t *testing.T) {
	broker := proxytest.StartScripted(t)
	shorten := func(next handlers.Handler) handlers.Handler {
		return func(ctx context.Context, c *handlers.Call) error {
			*recordsOf(c.Request()) = []byte("short")
			return next(ctx, c)
		}
	}
	client := proxytest.Dial(t, startProxy(t, broker.Addr, Options{Middleware: []handlers.Middleware{shorten}}).addr)
	proxytest.Send(t, client, proxytest.Write(1, "t", 0, 2*uncopiedBytes), 0)
	link := broker.Accept(t)
	arrived := link.Next(t)
	assert.Len(t, *recordsOf(arrived.Request), len("short"))
	link.Reply(t, arrived, new(kmsg.ProduceResponse))
	proxytest.Receive(t, client, &kmsg.ProduceResponse{Version: 8})
}

func TestAReplyIsCountedInFullUntilItsLastUncopiedRecordsHaveGone(t *testing.T) {
	broker := proxytest.StartScripted(t)
	var opts Options
	opts.Server.Data.Listeners = []planes.Listener{{SendBufferBytes: 64 << 10}}
	p := startProxy(t, broker.Addr, opts)
	consumer := proxytest.Dial(t, p.addr)
	require.NoError(t, consumer.SetReadBuffer(128<<10))
	proxytest.Send(t, consumer, &kmsg.FetchRequest{Version: 4}, 1)
	partitions := slices.Repeat([]kmsg.FetchResponseTopicPartition{{RecordBatches: make([]byte, 1<<20)}}, 8)
	link := broker.Accept(t)
	link.Reply(t, link.Next(t), &kmsg.FetchResponse{Topics: []kmsg.FetchResponseTopic{{Topic: "t", Partitions: partitions}}})
	_, err := io.CopyN(io.Discard, consumer, 6<<20)
	require.NoError(t, err)
	assert.Greater(t, p.Server().Snapshot().Data.BudgetUsedBytes, 8<<20, "they all lie in one buffer")
}

func TestUncopiedRecordsLastAndAreCountedUntilASlowConsumerHasThem(t *testing.T) {
	t.Cleanup(buffer.StartPoisoning())
	ca := testcert.NewCA(t)
	topic, total := kmsg.FetchResponseTopic{Topic: "t"}, 0
	for i, size := range []int{attachedBytes, 10, 0, 2 << 20, 1 << 20} {
		records := bytes.Repeat([]byte{byte(i)}, size)
		topic.Partitions = append(topic.Partitions, kmsg.FetchResponseTopicPartition{RecordBatches: records})
		total += size
	}
	for _, secured := range []*tls.Config{nil, ca.ServerConfig(t)} {
		broker := proxytest.StartScripted(t)
		var opts Options
		opts.Server.Data.Listeners = []planes.Listener{{SendBufferBytes: 64 << 10, TLS: secured}}
		p := startProxy(t, broker.Addr, opts)
		socket := proxytest.Dial(t, p.addr)
		require.NoError(t, socket.SetReadBuffer(128<<10))
		var consumer net.Conn = socket
		if secured != nil {
			config := ca.ClientConfig()
			config.ServerName = "127.0.0.1"
			consumer = tls.Client(consumer, config)
		}
		proxytest.Send(t, consumer, &kmsg.FetchRequest{Version: 4}, 1)
		link := broker.Accept(t)
		link.Reply(t, link.Next(t), &kmsg.FetchResponse{Topics: []kmsg.FetchResponseTopic{topic}})
		proxytest.Eventually(t, func() bool { return p.Server().Snapshot().Data.Waiting["socket"] > 0 })
		assert.Greater(t, p.Server().Snapshot().Data.BudgetUsedBytes, total/2)

		resp := kmsg.FetchResponse{Version: 4}
		proxytest.Receive(t, consumer, &resp)
		for i, sent := range topic.Partitions {
			assert.Zero(t, bytes.Compare(sent.RecordBatches, resp.Topics[0].Partitions[i].RecordBatches), "partition %d", i)
		}
		require.NoError(t, consumer.Close())
	}
}
