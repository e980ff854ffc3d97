package forward

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/internal/proxytest"
)

const (
	speedClients  = 4
	speedRound    = 200 * time.Millisecond
	producesAhead = 5
)

// BenchmarkAgainstRelay compares the bytes that pass through a proxy with those through two plain TCP
// relays: one that reads and writes, and one that has the kernel splice. Each iteration is a round of
// all three, and the ratios are the medians. The clients and the broker do nothing but move bytes.
func BenchmarkAgainstRelay(b *testing.B) {
	for _, size := range []int{16 << 10, 1_000_000, defaultMaxFetchBytes} {
		fetched := &kmsg.FetchResponse{Version: 11, Topics: []kmsg.FetchResponseTopic{{
			Topic: "t", Partitions: []kmsg.FetchResponseTopicPartition{{RecordBatches: make([]byte, size)}},
		}}}
		b.Run(fmt.Sprintf("produce/%d", size), func(b *testing.B) {
			compareWithRelays(b, proxytest.Write(1, "t", 0, size), &kmsg.ProduceResponse{Version: 8}, producesAhead)
		})
		b.Run(fmt.Sprintf("fetch/%d", size), func(b *testing.B) {
			compareWithRelays(b, &kmsg.FetchRequest{Version: 11, MaxBytes: 50 << 20}, fetched, 1)
		})
	}
}

func compareWithRelays(b *testing.B, req kmsg.Request, resp kmsg.Response, inFlight int) {
	broker := serveEach(b, func(conn net.Conn) { answerAlike(conn, resp) })
	copying := func(dst io.Writer, src io.Reader) (int64, error) {
		return io.CopyBuffer(struct{ io.Writer }{dst}, struct{ io.Reader }{src}, make([]byte, 256<<10))
	}
	var loads []*load
	for _, addr := range []string{startProxy(b, broker, Options{}).addr, plainRelay(b, broker, copying), plainRelay(b, broker, io.Copy)} {
		l := newLoad(b, addr, proxytest.RequestFrame(req, 1), inFlight)
		l.round(b) // to warm up
		loads = append(loads, l)
	}
	var proxied, ofCopying, ofSplicing, byCPU []float64
	for b.Loop() {
		var rates, yields [3]float64
		for turn := range loads {
			which := (turn + len(proxied)) % len(loads)
			rates[which], yields[which] = loads[which].round(b)
		}
		proxied = append(proxied, rates[0]/1e6)
		ofCopying, ofSplicing = append(ofCopying, rates[0]/rates[1]), append(ofSplicing, rates[0]/rates[2])
		byCPU = append(byCPU, yields[0]/yields[1])
	}
	median := func(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(proxied), "proxy-MB/s")
	b.ReportMetric(median(ofCopying), "of-copying-relay")
	b.ReportMetric(median(ofSplicing), "of-splicing-relay")
	b.ReportMetric(median(byCPU), "of-copying-relay-by-cpu")
}

func serveEach(b *testing.B, serve func(net.Conn)) (addr string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(b, err)
	b.Cleanup(func() { _ = listener.Close() })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer conn.Close()
				serve(conn)
			}()
		}
	}()
	return listener.Addr().String()
}

func plainRelay(b *testing.B, upstreamAddr string, pass func(io.Writer, io.Reader) (int64, error)) (addr string) {
	return serveEach(b, func(client net.Conn) {
		broker, err := net.Dial("tcp", upstreamAddr)
		if err != nil {
			b.Error(err)
			return
		}
		defer broker.Close()
		go func() { _, _ = pass(client, broker) }()
		_, _ = pass(broker, client)
	})
}

// frameReader reads each frame into the same memory.
type frameReader struct {
	*bufio.Reader
	frame []byte
}

func (r *frameReader) next() ([]byte, error) {
	prefix, err := r.Peek(4)
	if err != nil {
		return nil, err
	}
	size := 4 + int(binary.BigEndian.Uint32(prefix))
	r.frame = slices.Grow(r.frame[:0], size)[:size]
	_, err = io.ReadFull(r, r.frame)
	return r.frame, err
}

// answerAlike gives resp to every request but ApiVersions.
func answerAlike(conn net.Conn, resp kmsg.Response) {
	encode := func(resp kmsg.Response) []byte { return kbin.AppendBytes(nil, resp.AppendTo(make([]byte, 4))) }
	usual, versions := encode(resp), encode(new(kmsg.ApiVersionsResponse))
	requests := frameReader{Reader: bufio.NewReader(conn)}
	for {
		request, err := requests.next()
		if err != nil {
			return
		}
		reply := usual
		if binary.BigEndian.Uint16(request[4:]) == uint16(kmsg.ApiVersions) {
			reply = versions
		}
		copy(reply[4:], request[8:12]) // the correlation id
		if _, err := conn.Write(reply); err != nil {
			return
		}
	}
}

// A load is clients that send one request over and over.
type load struct {
	request  []byte
	inFlight int
	replies  map[net.Conn]*frameReader
}

func newLoad(b *testing.B, addr string, request []byte, inFlight int) *load {
	l := &load{request: request, inFlight: inFlight, replies: make(map[net.Conn]*frameReader)}
	for range speedClients {
		conn, err := net.Dial("tcp", addr)
		require.NoError(b, err)
		b.Cleanup(func() { _ = conn.Close() })
		l.replies[conn] = &frameReader{Reader: bufio.NewReader(conn)}
	}
	return l
}

// round counts the bytes of the requests that were answered, and of their replies. It returns them
// for each second, and for each second of the process's CPU time, which other load disturbs less.
func (l *load) round(b *testing.B) (rate, yield float64) {
	var moved atomic.Int64
	var clients sync.WaitGroup
	start, usedBefore := time.Now(), cpuTime(b)
	for conn, replies := range l.replies {
		clients.Go(func() { assert.NoError(b, l.drive(conn, replies, start.Add(speedRound), &moved)) })
	}
	clients.Wait()
	bytes := float64(moved.Load())
	return bytes / time.Since(start).Seconds(), bytes / (cpuTime(b) - usedBefore).Seconds()
}

func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	require.NoError(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func (l *load) drive(conn net.Conn, replies *frameReader, until time.Time, moved *atomic.Int64) error {
	_ = conn.SetDeadline(until.Add(proxytest.Timeout))
	for unanswered := 0; ; unanswered-- {
		for ; unanswered < l.inFlight && time.Now().Before(until); unanswered++ {
			if _, err := conn.Write(l.request); err != nil {
				return err
			}
		}
		if unanswered == 0 {
			return nil
		}
		reply, err := replies.next()
		if err != nil {
			return err
		}
		moved.Add(int64(len(l.request) + len(reply)))
	}
}
