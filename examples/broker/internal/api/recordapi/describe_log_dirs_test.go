package recordapi

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/examples/broker/internal/balance/loadtag"
	"github.com/sluice/sluice/internal/batchtest"
)

func TestDescribeLogDirs(t *testing.T) {
	c := newCluster(t)
	b := c.startAll(3)
	orders := c.create("orders", nil, []int32{0, 1}, []int32{1, 2}, []int32{0, 2})
	sent := batchtest.Sequenced(t, 7, 0, 0, "a", "b")
	size := int64(len(sent))
	for range 2 { // the second write is a repeat
		b[0].write(orders, sent)
		b[0].committed(orders)
	}
	describe := func(t *testing.T, f *fixture, version int16, topics []kmsg.DescribeLogDirsRequestTopic) kmsg.DescribeLogDirsResponseDir {
		resp, err := (&kmsg.DescribeLogDirsRequest{Version: version, Topics: topics}).RequestWith(t.Context(), f.server)
		require.NoError(t, err)
		require.Len(t, resp.Dirs, 1)
		requireCode(t, nil, resp.Dirs[0].ErrorCode)
		return resp.Dirs[0]
	}

	b[0].eachVersion(t, kmsg.DescribeLogDirs, 1, func(t *testing.T, version int16) {
		dir := describe(t, b[0], version, nil)
		assert.Equal(t, b[0].path, dir.Dir)
		assert.Equal(t, version >= 4, dir.UsableBytes > 0 && dir.TotalBytes >= dir.UsableBytes)
		require.Len(t, dir.Topics, 1)
		got := dir.Topics[0].Partitions
		require.Len(t, got, 2)
		assert.Equal(t, []int64{0, size, 2, 0}, []int64{int64(got[0].Partition), got[0].Size, int64(got[1].Partition), got[1].Size})
		load, _ := loadtag.Get(&got[0])
		assert.Equal(t, since(version, 2, loadtag.Load{}, loadtag.Load{Appended: size, Consumed: 2 * size}), load)
		assert.Empty(t, describe(t, b[0], version, []kmsg.DescribeLogDirsRequestTopic{}).Topics)
	})

	follower := describe(t, b[1], 4, []kmsg.DescribeLogDirsRequestTopic{
		{Topic: "orders", Partitions: []int32{2, 0, 9}}, {Topic: "orders", Partitions: []int32{0}}, {Topic: "stranger", Partitions: []int32{0}},
	})
	require.Len(t, follower.Topics, 1)
	require.Len(t, follower.Topics[0].Partitions, 1)
	load, _ := loadtag.Get(&follower.Topics[0].Partitions[0])
	assert.Equal(t, loadtag.Load{Appended: size}, load)
}
