package survey

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/examples/broker/internal/balance/balancer"
	"github.com/sluice/sluice/examples/broker/internal/balance/loadtag"
)

// A growing broker has one partition, which gains 100 bytes a second. Its newest quarter is recent.
type growing struct {
	since   time.Time
	counts  bool // as Sluice does
	refusal int16
}

func (g growing) Request(_ context.Context, req kmsg.Request) (kmsg.Response, error) {
	if list, ok := req.(*kmsg.ListOffsetsRequest); ok {
		offset, bound := map[int64]int64{earliest: 20, latest: 60}[list.Topics[0].Partitions[0].Timestamp]
		if !bound {
			offset = 50
		}
		return &kmsg.ListOffsetsResponse{Topics: []kmsg.ListOffsetsResponseTopic{{Topic: "t", Partitions: []kmsg.ListOffsetsResponseTopicPartition{{Offset: offset}}}}}, nil
	}
	seconds := int64(time.Since(g.since).Seconds())
	log := kmsg.DescribeLogDirsResponseDirTopicPartition{Size: 1000 + 100*seconds}
	if g.counts {
		loadtag.Put(&log, loadtag.Load{Appended: 150 * seconds, Consumed: 400 * seconds})
	}
	return &kmsg.DescribeLogDirsResponse{ErrorCode: g.refusal, Dirs: []kmsg.DescribeLogDirsResponseDir{{
		Topics: []kmsg.DescribeLogDirsResponseDirTopic{{Topic: "t", Partitions: []kmsg.DescribeLogDirsResponseDirTopicPartition{log}}},
	}}}, nil
}

func TestMeasure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		measure := func(g growing) ([4]int64, error) {
			g.since = time.Now()
			c := &balancer.Cluster{Brokers: []balancer.Broker{{ID: 1}}, Partitions: []balancer.Partition{{Topic: "t", Replicas: []int32{1}}}}
			err := Measure(t.Context(), c, func(int32) kmsg.Requestor { return g }, 10*time.Second)
			p := c.Partitions[0]
			return [4]int64{p.Bytes, p.RecentBytes, p.WriteRate, p.ReadRate}, err
		}
		for broker, want := range map[growing][4]int64{{}: {2000, 500, 100, 0}, {counts: true}: {2000, 500, 150, 400}} {
			got, err := measure(broker)
			require.NoError(t, err)
			assert.Equal(t, want, got)
		}
		got, err := measure(growing{refusal: kerr.ClusterAuthorizationFailed.Code})
		require.ErrorIs(t, err, kerr.ClusterAuthorizationFailed)
		assert.Zero(t, got)
	})
}
