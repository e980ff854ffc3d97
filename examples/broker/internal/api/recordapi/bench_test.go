package recordapi

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sys/unix"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/internal/batchtest"
)

func cpuTime(b *testing.B) time.Duration {
	var usage unix.Rusage
	require.NoError(b, unix.Getrusage(unix.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// BenchmarkWrite sends acks=all writes one at a time, to one of a topic's partitions. Its figures
// cover the client and all the brokers, which share the process.
func BenchmarkWrite(b *testing.B) {
	for _, tc := range []struct{ replicas, partitions, bytes int }{{1, 1, 100}, {3, 1, 100}, {3, 100, 100}, {3, 1, 256 << 10}} {
		b.Run(fmt.Sprintf("replicas=%d/partitions=%d/bytes=%d", tc.replicas, tc.partitions, tc.bytes), func(b *testing.B) {
			c, fetches := newCluster(b), new(atomic.Int64)
			c.middleware = []handlers.Middleware{func(next handlers.Handler) handlers.Handler {
				return func(ctx context.Context, call *handlers.Call) error {
					if _, ok := call.Request().(*kmsg.FetchRequest); ok {
						fetches.Add(1)
					}
					return next(ctx, call)
				}
			}}
			leader := c.startAll(int32(tc.replicas))[0]
			topic := c.create("topic", nil, slices.Repeat([][]int32{[]int32{0, 1, 2}[:tc.replicas]}, tc.partitions)...)
			req := produceRequest(13, topic, batchtest.Plain(b, 0, strings.Repeat("x", tc.bytes)))
			b.ReportAllocs()
			before := cpuTime(b)
			for b.Loop() {
				resp, err := req.RequestWith(b.Context(), leader.server)
				if err != nil || resp.Topics[0].Partitions[0].ErrorCode != 0 {
					b.Fatal(err, resp)
				}
			}
			b.ReportMetric(float64((cpuTime(b)-before).Microseconds())/float64(b.N), "cpu-µs/op")
			b.ReportMetric(float64(fetches.Load())/float64(b.N), "fetches/op")
		})
	}
}
