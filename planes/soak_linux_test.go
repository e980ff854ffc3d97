package planes_test

import (
	"bytes"
	"context"
	"crypto/tls"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kbin"

	"github.com/sluice/sluice/internal/testcert"
)

var soakFor = flag.Duration("soak.for", 15*time.Minute, "how long the full soak lasts")

// SLUICE_FULL=1 soaks with 10,000 connections. The short form checks all but flatness, with 200.
func TestSoakWithGoodClientsAmongBadOnes(t *testing.T) {
	connections, length, deadlines, full := 200, 2*time.Second, 3*time.Second, os.Getenv("SLUICE_FULL") == "1"
	if full {
		connections, length, deadlines = 10_000, *soakFor, 10*time.Second
	}
	ca := testcert.NewCA(t)
	c := startChild(t, childSettings{BudgetBytes: 64 << 20, ReplyBytes: 1 << 20, Deadlines: deadlines, Keystore: ca.Server(t).Keystore})
	idle := c.sample()
	secure := ca.ClientConfig()
	secure.ServerName = "localhost"
	kinds := badClients(c, clientHello(t, secure))
	eachKind := connections / 100

	good := make([]net.Conn, connections-len(kinds)*eachKind)
	for i := range good {
		if i%20 == 0 {
			good[i] = tls.Client(dial(t, c.tls).Conn, secure)
		} else {
			good[i] = dial(t, c.data).Conn
		}
		require.NoError(t, checkedRound(good[i], rand.New(rand.NewPCG(0, uint64(i)))))
	}

	ctx, stop := context.WithCancel(t.Context())
	var clients sync.WaitGroup
	defer clients.Wait()
	defer stop()
	var rounds, visits, slowest atomic.Int64
	for share := range slices.Chunk(good, len(good)/32) {
		clients.Go(func() {
			for i, random := 0, rand.New(rand.NewPCG(1, uint64(len(share)))); ctx.Err() == nil; i++ {
				began := time.Now()
				if err := checkedRound(share[i%len(share)], random); err != nil {
					t.Errorf("a good client: %v", err)
					stop()
				}
				if rounds.Add(1); int64(time.Since(began)) > slowest.Load() {
					slowest.Store(int64(time.Since(began)))
				}
				rest(ctx, 20*time.Millisecond)
			}
		})
	}
	for _, kind := range slices.Repeat(kinds, eachKind) {
		clients.Go(func() {
			for ; ctx.Err() == nil; visits.Add(1) {
				assert.NoError(t, kind.visit(ctx, rand.N(2*deadlines)))
			}
		})
	}
	const samples = 90
	var history []soakSample
	for len(history) < samples && rest(ctx, length/samples) {
		history = append(history, c.sample())
	}
	atEnd := c.stats()
	stop()
	clients.Wait()
	require.False(t, t.Failed(), "%+v", atEnd)

	// The first third is left out, as the heap and the pools are still growing to their working size.
	middle, last := peakOf(history[samples/3:samples*2/3]), peakOf(history[samples*2/3:])
	t.Logf("%d checked rounds, the slowest in %v, and %d bad visits; peaks of the middle third %+v and of the last %+v; closes %v",
		rounds.Load(), time.Duration(slowest.Load()), visits.Load(), middle, last, atEnd.Closes)
	assert.LessOrEqual(t, last.Goroutines, idle.Goroutines+2*eachKind, "only handshakes have goroutines")
	if full {
		assert.Less(t, last.LiveHeapMiB, middle.LiveHeapMiB*115/100)
		assert.Less(t, last.ResidentMiB, middle.ResidentMiB*115/100)
		assert.Less(t, last.Descriptors, middle.Descriptors*103/100)
	}
	for _, conn := range good {
		_ = conn.Close()
	}
	for began := time.Now(); ; rest(t.Context(), pollInterval) {
		now, stats := c.sample(), c.stats()
		if now.Goroutines <= idle.Goroutines && now.Descriptors <= idle.Descriptors && stats.BudgetUsedBytes == 0 {
			break
		}
		require.Less(t, time.Since(began), 4*patience, "something is left: %+v, from %+v; %+v", now, idle, stats)
	}
}

// rest paces a client, and reports whether it should go on.
func rest(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return ctx.Err() == nil
}

// checkedRound pipelines a few requests and compares every byte of their replies.
func checkedRound(conn net.Conn, random *rand.Rand) error {
	var sent, wanted []byte
	for range 1 + random.IntN(4) {
		id := random.Int32()
		body := strings.Repeat(fmt.Sprint(id), random.IntN(100))
		sent, wanted = append(sent, request(echoKey, id, body)...), append(wanted, prefixed(kbin.AppendInt32(nil, id), []byte(body))...)
	}
	_ = conn.SetDeadline(time.Now().Add(patience))
	if _, err := conn.Write(sent); err != nil {
		return err
	}
	got := make([]byte, len(wanted))
	if _, err := io.ReadFull(conn, got); err != nil || bytes.Equal(wanted, got) {
		return err
	}
	return errWrongReply
}

// A badClient sends its stream in pieces, reads nothing, and resets when its stay is over.
type badClient struct {
	addr   net.Addr
	stream []byte
	piece  int
	brief  bool
}

func badClients(c *child, hello []byte) []badClient {
	const whole = 1 << 30
	return []badClient{
		{addr: c.data, stream: request(echoKey, 1, strings.Repeat("trickle", 1000)), piece: 1},
		{addr: c.data, stream: requests(testKey, 20), piece: whole}, // for 20 MiB of replies
		{addr: c.data, stream: slices.Concat(requests(echoKey, 10), requests(parkKey, 10)), piece: whole, brief: true},
		{addr: c.data, stream: bytes.Repeat(request(otherKey, 1, strings.Repeat("flood", 3000)), 200), piece: whole},
		{addr: c.tls, stream: hello, piece: whole},
	}
}

func (b badClient) visit(ctx context.Context, stay time.Duration) error {
	conn, err := crowdDialer.Dial(b.addr.Network(), b.addr.String())
	if err != nil {
		return err
	}
	if b.brief {
		stay /= 20
	}
	ctx, cancel := context.WithTimeout(ctx, stay)
	defer cancel()
	context.AfterFunc(ctx, func() {
		_ = conn.(*net.TCPConn).SetLinger(0)
		_ = conn.Close()
	})
	for piece := range slices.Chunk(b.stream, b.piece) {
		if _, err := conn.Write(piece); err != nil || !rest(ctx, 200*time.Millisecond) {
			break
		}
	}
	<-ctx.Done()
	return nil
}

type soakSample struct{ ResidentMiB, LiveHeapMiB, Goroutines, Descriptors int }

func (c *child) sample() soakSample {
	stats := c.stats()
	return soakSample{c.statusBytes("VmRSS:") >> 20, stats.LiveHeapBytes >> 20, stats.Goroutines, c.descriptors()}
}

func peakOf(samples []soakSample) (peak soakSample) {
	for _, s := range samples {
		peak = soakSample{max(peak.ResidentMiB, s.ResidentMiB), max(peak.LiveHeapMiB, s.LiveHeapMiB), max(peak.Goroutines, s.Goroutines), max(peak.Descriptors, s.Descriptors)}
	}
	return peak
}
