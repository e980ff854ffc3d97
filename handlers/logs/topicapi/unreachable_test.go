package topicapi

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestANodeThatIsNotListedIsNotGivenAsLeader(t *testing.T) {
	type partition = kmsg.MetadataResponseTopicPartition
	both, first, second := []int32{2, 1}, []int32{1}, []int32{2}
	for _, c := range []struct {
		version int16
		leader  int32
		want    partition
	}{
		{6, 2, partition{Leader: -1, ErrorCode: kerr.ListenerNotFound.Code, Replicas: both, ISR: both}},
		{5, 2, partition{Leader: -1, ErrorCode: kerr.LeaderNotAvailable.Code, Replicas: both, ISR: both}},
		{6, 1, partition{Leader: 1, Replicas: both, ISR: both}},
		{0, 1, partition{Leader: 1, ErrorCode: kerr.ReplicaNotAvailable.Code, Replicas: first, ISR: first}},
	} {
		partitions := []partition{{Leader: c.leader, Replicas: both, ISR: both}}
		markUnreachable(&kmsg.MetadataResponse{
			Version: c.version, Brokers: []kmsg.MetadataResponseBroker{{NodeID: 1}},
			Topics: []kmsg.MetadataResponseTopic{{Partitions: partitions}},
		})
		c.want.OfflineReplicas = second
		assert.Equal(t, c.want, partitions[0])
		assert.Equal(t, []int32{2, 1}, both, "the cluster's own list was changed")
	}
}
