package planes_test

import (
	"context"
	"flag"
	"io"
	"net"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/planes"
	"github.com/sluice/sluice/planes/procs"
)

var slowRate = flag.Int("fairness.rate", 2_000_000, "the bytes a second of each slow client in BenchmarkFairness")

// BenchmarkFairness compares the p99 of a producer of 100 KB requests beside slow clients with its
// p99 alone, before and after. The target is a ratio of at most 5. Run it with -benchtime 1x.
func BenchmarkFairness(b *testing.B) {
	const uploadBytes, replyBytes = 40_000_000, 50_000_000
	upload, download := request(testKey, 1, strings.Repeat("x", uploadBytes)), request(otherKey, 1, "")
	b.Run("6 uploaders", func(b *testing.B) {
		compareWithAlone(b, ignore, 6, func(conn net.Conn) error {
			err := slowly(len(upload), func(from, to int) error {
				_, err := conn.Write(upload[from:to])
				return err
			})
			if err == nil {
				_, err = io.CopyN(io.Discard, conn, 8)
			}
			return err
		})
	})
	b.Run("6 readers", func(b *testing.B) {
		compareWithAlone(b, replyWithZeros(replyBytes), 6, func(conn net.Conn) error {
			if _, err := conn.Write(download); err != nil {
				return err
			}
			return slowly(8+replyBytes, func(from, to int) error {
				_, err := io.CopyN(io.Discard, conn, int64(to-from))
				return err
			})
		})
	})
}

// slowly moves bytes in pieces at slowRate. It does not catch up after a wait.
func slowly(bytes int, move func(from, to int) error) error {
	const piece = 64 << 10
	pace := time.NewTicker(piece * time.Second / time.Duration(*slowRate))
	defer pace.Stop()
	for from := 0; from < bytes; from += piece {
		if err := move(from, min(from+piece, bytes)); err != nil {
			return err
		}
		<-pace.C
	}
	return nil
}

func compareWithAlone(b *testing.B, download handlers.Handler, clients int, transfer func(net.Conn) error) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	_, err := procs.Set()
	require.NoError(b, err)
	mux := handlers.NewMux(raw(testKey, ignore), raw(otherKey, download))
	srv, err := planes.Listen(planes.Config{Data: planes.Plane{Mux: mux, Listeners: []planes.Listener{{Addr: "127.0.0.1:0"}}}})
	require.NoError(b, err)
	inBackground(srv.Serve)
	b.Cleanup(func() { require.NoError(b, srv.Shutdown(context.Background())) })
	connect := func() net.Conn {
		conn, err := net.Dial("tcp", srv.Addr("data").String())
		require.NoError(b, err)
		require.NoError(b, conn.SetDeadline(time.Now().Add(10*time.Minute)))
		b.Cleanup(func() { _ = conn.Close() })
		return conn
	}
	producer := connect()
	produceAlone := func() []time.Duration {
		return produceUntil(b, producer, inBackground(func() error {
			time.Sleep(3 * time.Second)
			return nil
		}))
	}

	alone := produceAlone()
	var slow errgroup.Group
	for range clients {
		conn := connect()
		slow.Go(func() error { return transfer(conn) })
	}
	beside := produceUntil(b, producer, inBackground(slow.Wait))
	alone = append(alone, produceAlone()...)

	slices.Sort(alone)
	slices.Sort(beside)
	p99 := func(sorted []time.Duration) float64 { return float64(sorted[len(sorted)*99/100].Microseconds()) }
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(p99(alone), "alone-p99-µs")
	b.ReportMetric(p99(beside), "beside-p99-µs")
	b.ReportMetric(p99(beside)/p99(alone), "ratio")
	b.ReportMetric(float64(slices.Max(beside).Milliseconds()), "beside-max-ms")
}

// produceUntil sends a request every 2 ms. One that takes longer also counts for each that it kept
// from being sent, or a long stall would be a single sample.
func produceUntil(b *testing.B, conn net.Conn, done <-chan error) (latencies []time.Duration) {
	const interval = 2 * time.Millisecond
	frame, reply := request(testKey, 1, strings.Repeat("x", 100_000)), make([]byte, 8)
	for pace := time.Tick(interval); ; <-pace {
		began := time.Now()
		_, err := conn.Write(frame)
		require.NoError(b, err)
		_, err = io.ReadFull(conn, reply)
		require.NoError(b, err)
		for took := time.Since(began); took > 0; took -= interval {
			latencies = append(latencies, took)
		}
		select {
		case err := <-done:
			require.NoError(b, err, "every slow transfer completes")
			return latencies
		default:
		}
	}
}
