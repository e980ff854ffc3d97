package api

import (
	"encoding/binary"
	"io"
	"net"
	"os"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/planes"
	"github.com/sluice/sluice/planes/planestest"
)

func liveHeapBytes() int {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

// What is live must stay within the budget, since the collector lets the heap reach twice that.
// SLUICE_FULL=1 runs this with the default budget and 1,000 clients.
func TestCrowdAskingForAllMetadataStaysWithinTheBudget(t *testing.T) {
	const patience = 2 * time.Minute
	budget, clients := 32<<20, 40
	if os.Getenv("SLUICE_FULL") == "1" {
		budget, clients = 256<<20, 1000
	}
	var config Config
	f := newFixture(t, func(c *Config) { config = *c })
	for range 5 {
		f.newTopic(t, 10_000)
	}
	server := planestest.StartConfig(t, planes.Config{Data: planes.Plane{
		Mux:       handlers.NewMux(DataRoutes(config)...),
		Listeners: []planes.Listener{{SendBufferBytes: 64 << 10}},
		Limits:    planes.Limits{BudgetBytes: budget},
	}})
	before := liveHeapBytes()

	request := new(kmsg.RequestFormatter).AppendRequest(nil, &kmsg.MetadataRequest{Version: 12}, 1)
	var crowd []net.Conn
	for range clients {
		conn, err := net.Dial("tcp", server.Bootstrap())
		require.NoError(t, err)
		t.Cleanup(func() { _ = conn.Close() })
		require.NoError(t, conn.SetDeadline(time.Now().Add(2*patience)))
		_, err = conn.Write(request)
		require.NoError(t, err)
		crowd = append(crowd, conn)
	}
	require.Eventually(t, func() bool {
		waiting := server.Snapshot().Data.Waiting
		return waiting["request"]+waiting["worker"]+waiting["call"] == 0
	}, patience, 5*time.Millisecond, "each reply is made, or waits for memory")
	assert.Less(t, liveHeapBytes()-before, budget)

	var readers errgroup.Group
	for _, conn := range crowd {
		readers.Go(func() error {
			var size int32
			if err := binary.Read(conn, binary.BigEndian, &size); err != nil {
				return err
			}
			assert.Greater(t, size, int32(1<<20))
			_, err := io.CopyN(io.Discard, conn, int64(size))
			return err
		})
	}
	// A client that waited for the others to be measured may have been closed for not reading.
	if err := readers.Wait(); err != nil {
		require.NotErrorIs(t, err, os.ErrDeadlineExceeded)
		assert.Positive(t, server.Snapshot().Data.Closes["memory_pressure"], "%v", err)
	}
}
