package refusal

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestARequestThatIsAllowedCostsNoAllocation(t *testing.T) {
	req := &kmsg.ProduceRequest{Version: 13, Topics: []kmsg.ProduceRequestTopic{
		{TopicID: [16]byte{1}, Partitions: make([]kmsg.ProduceRequestTopicPartition, 3)},
	}}
	asked := 0
	policy := Policy{
		Names: func([16]byte) (string, bool) { return "orders", true },
		Topic: func(string) error { asked++; return nil },
	}
	assert.Zero(t, testing.AllocsPerRun(10, func() { _, _, _ = policy.Split(req) }))
	assert.Equal(t, 11, asked)
}
