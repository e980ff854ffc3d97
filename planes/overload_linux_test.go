package planes_test

import (
	"bytes"
	"errors"
	"io"
	"net"
	"os"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kbin"
)

// SLUICE_FULL=1 runs this with the default limits and 1,000 clients of each kind. Otherwise the
// budget, the crowd and its frames are a quarter of the size, and it stays for a shorter time.
func TestCrowdOfBadClientsNeitherLocksOutANewOneNorExhaustsMemory(t *testing.T) {
	scale, stay := 4, time.Second
	if testing.Short() {
		stay = 0 // only until the server is under load
	}
	if os.Getenv("SLUICE_FULL") == "1" {
		scale, stay = 1, 10*time.Second
	}
	budget, clients, mebibyte := 256<<20/scale, 1000/scale, 1<<20/scale
	flood := func(key int16, frameBytes int) []byte {
		return bytes.Repeat(request(key, 1, strings.Repeat("x", frameBytes)), 8*mebibyte/frameBytes)
	}
	for _, kind := range []struct {
		name         string
		stream       []byte
		holdsWorkers bool // so that only the control plane can answer
	}{
		{name: "flooding a parked route", stream: flood(parkKey, mebibyte)},
		{name: "flooding a blocked route", stream: flood(blockKey, mebibyte), holdsWorkers: true},
		{name: "flooding a slow route with small frames", stream: flood(otherKey, 1<<10)},
		{name: "flooding a slow route with large frames", stream: flood(otherKey, mebibyte)},
		{name: "never reading large replies", stream: requests(testKey, 100)},
		{name: "half-sent large frames", stream: append(append(kbin.AppendInt32(nil, int32(100*mebibyte)), header(echoKey, 0, 1)...), make([]byte, 50*mebibyte)...)},
		{name: "tag-stuffed bodies that park", stream: tagStuffedMetadata(mebibyte/4 - 8)},
	} {
		t.Run(kind.name, func(t *testing.T) {
			c := startChild(t, childSettings{BudgetBytes: budget, ReplyBytes: 4 * mebibyte})
			unscaled := c.peakResidentBytes() * (scale - 1) / scale // an idle process does not shrink with the budget
			startCrowd(t, c.data, clients, kind.stream)
			door := c.data
			if kind.holdsWorkers {
				door = c.control
			}

			var slowest time.Duration
			var peakUsed, peakPaused int
			underLoad := func() bool { return peakUsed >= budget/4 || peakPaused >= clients/2 }
			newcomers := time.NewTicker(50 * time.Millisecond)
			defer newcomers.Stop()
			for began := time.Now(); time.Since(began) < stay || !underLoad(); <-newcomers.C {
				require.Less(t, time.Since(began), stay+2*patience, "the crowd never loaded the server")
				stats, arrived := c.stats(), time.Now()
				peakUsed, peakPaused = max(peakUsed, stats.BudgetUsedBytes), max(peakPaused, stats.PausedConnections)
				w := dial(t, door)
				w.expectServed()
				require.NoError(t, w.Close())
				slowest = max(slowest, time.Since(arrived))
			}
			resident := c.peakResidentBytes() - unscaled
			t.Logf("%d clients: peak RSS %d MiB, %.2f times the budget; %d MiB charged; %d evicted; slowest newcomer %v",
				clients, resident>>20, float64(resident)/float64(budget), peakUsed>>20, c.stats().Closes["memory_pressure"], slowest.Round(time.Millisecond))
			if !underRaceDetector() {
				assert.Less(t, resident, budget*5/2, "peak RSS")
			}
		})
	}
}

// With loopback's own segment and buffer sizes, the crowd would pin gigabytes in the kernel.
var crowdDialer = net.Dialer{Timeout: patience, Control: func(_, _ string, conn syscall.RawConn) (err error) {
	controlErr := conn.Control(func(fd uintptr) {
		err = errors.Join(
			syscall.SetsockoptInt(int(fd), syscall.IPPROTO_TCP, syscall.TCP_MAXSEG, 4000),
			syscall.SetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_RCVBUF, 16<<10),
			syscall.SetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_SNDBUF, 32<<10))
	})
	return errors.Join(controlErr, err)
}}

// startCrowd connects clients that each send the stream once and read nothing, until the test ends.
func startCrowd(t *testing.T, addr net.Addr, clients int, stream []byte) {
	var writers sync.WaitGroup
	t.Cleanup(writers.Wait)
	var crowd []io.Writer
	for range clients {
		conn, err := crowdDialer.Dial(addr.Network(), addr.String())
		require.NoError(t, err)
		t.Cleanup(func() {
			_ = conn.(*net.TCPConn).SetLinger(0)
			_ = conn.Close()
		})
		crowd = append(crowd, conn)
	}
	for _, conn := range crowd {
		writers.Go(func() { _, _ = conn.Write(stream) }) // it may be paused or evicted
	}
}
