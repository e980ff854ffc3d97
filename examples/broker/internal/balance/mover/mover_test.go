package mover

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/sluice/sluice/examples/broker/internal/balance/balancer"
	"github.com/sluice/sluice/examples/broker/internal/balance/survey"
)

func TestPacingLimitsSendersAndReceiversButNotReorders(t *testing.T) {
	change := func(index int32, from, to []int32) balancer.Change {
		return balancer.Change{Partition: &balancer.Partition{Index: index, Replicas: from}, Target: to}
	}
	m := &mover{
		Options: Options{PerBroker: 1},
		moving:  map[survey.Key]balancer.Change{{}: change(0, []int32{1}, []int32{2})},
		waiting: []balancer.Change{
			change(1, []int32{1}, []int32{3}), change(2, []int32{3}, []int32{2}), change(3, []int32{1, 2}, []int32{2, 1}),
			change(4, []int32{2}, []int32{1}), change(5, []int32{3}, []int32{1}),
		},
	}
	var started []int32
	for _, c := range m.next() {
		started = append(started, c.Index)
	}
	assert.Equal(t, []int32{3, 4}, started)
	assert.Len(t, m.waiting, 3)
}

func TestThrottledListsKeepWhatTheyHad(t *testing.T) {
	assert.Equal(t, "0:1,0:2,3:1", union("3:1, 0:1", "0:1,0:2"))
	assert.Equal(t, "*", union("*", "0:1"))
	long := "0:1"
	for partition := 1; len(long) <= maxListBytes; partition++ {
		long += fmt.Sprint(",", partition, ":1")
	}
	assert.Equal(t, "*", union("", long))
}
