package brokertest_test

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/planes/brokertest"
	"github.com/sluice/sluice/reactor/client"
)

// A scopedTB runs its cleanups when it is told to.
type scopedTB struct {
	testing.TB
	cleanups []func()
}

func (s *scopedTB) Cleanup(f func()) { s.cleanups = append(s.cleanups, f) }

func (s *scopedTB) end() {
	for _, cleanup := range slices.Backward(s.cleanups) {
		cleanup()
	}
}

// BenchmarkStart times a broker from Start to its first answer. Stopping it is reported apart.
func BenchmarkStart(b *testing.B) {
	var stopping time.Duration
	for b.Loop() {
		scope := &scopedTB{TB: b}
		conn, err := new(client.Dialer).Dial(b.Context(), brokertest.Start(scope).Bootstrap())
		require.NoError(b, err)
		_, err = kmsg.NewPtrMetadataRequest().RequestWith(b.Context(), conn)
		require.NoError(b, err)

		b.StopTimer()
		conn.Close()
		began := time.Now()
		scope.end()
		stopping += time.Since(began)
		b.StartTimer()
	}
	b.ReportMetric(float64(stopping.Nanoseconds())/float64(b.N), "stop-ns/op")
}
