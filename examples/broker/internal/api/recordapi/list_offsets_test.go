package recordapi

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/examples/broker/internal/cluster/metadata"
)

// listOffsets asks partition n about the nth timestamp.
func (f *fixture) listOffsets(t testing.TB, version int16, of *metadata.Topic, timestamps ...int64) []kmsg.ListOffsetsResponseTopicPartition {
	asked := kmsg.ListOffsetsRequestTopic{Topic: of.Name}
	for i, timestamp := range timestamps {
		asked.Partitions = append(asked.Partitions, kmsg.ListOffsetsRequestTopicPartition{Partition: int32(i), CurrentLeaderEpoch: -1, Timestamp: timestamp})
	}
	req := &kmsg.ListOffsetsRequest{Version: version, ReplicaID: -1, Topics: []kmsg.ListOffsetsRequestTopic{asked}}
	resp, err := req.RequestWith(t.Context(), f.server)
	require.NoError(t, err)
	return resp.Topics[0].Partitions
}

func TestListOffsets(t *testing.T) {
	f := newFixture(t)
	orders, empty := f.newTopic(1), f.newTopic(1)
	f.fill(t, orders, 0, 100, "a", "b")
	f.fill(t, orders, 0, 300, "c", "d")
	f.fill(t, orders, 0, 200, "e")
	f.eachVersion(t, kmsg.ListOffsets, 1, func(t *testing.T, version int16) {
		for _, tc := range []struct {
			of                       *metadata.Topic
			from                     int16
			asked, offset, timestamp int64
		}{
			{orders, 1, -1, 5, -1},
			{orders, 1, -2, 0, -1},
			{orders, 1, 0, 0, 100},
			{orders, 1, 101, 1, 101},
			{orders, 1, 200, 2, 300},
			{orders, 1, 302, -1, -1},
			{orders, 7, -3, 3, 301},
			{orders, 8, -4, 0, -1},
			{orders, 9, -5, -1, -1},
			{orders, 11, -6, -1, -1},
			{empty, 1, -1, 0, -1},
			{empty, 7, -3, -1, -1},
		} {
			got := f.listOffsets(t, version, tc.of, tc.asked)[0]
			requireCode(t, since(version, tc.from, kerr.UnsupportedVersion, nil), got.ErrorCode)
			if version >= tc.from {
				assert.Equal(t, []int64{tc.offset, tc.timestamp}, []int64{got.Offset, got.Timestamp}, "asked for %d", tc.asked)
			}
		}
		got := f.listOffsets(t, version, orders, -7, -1)
		requireCode(t, kerr.UnsupportedVersion, got[0].ErrorCode)
		requireCode(t, kerr.UnknownTopicOrPartition, got[1].ErrorCode)
		requireCode(t, kerr.UnknownTopicOrPartition, f.listOffsets(t, version, strangerTopic, -1)[0].ErrorCode)
	})
}
