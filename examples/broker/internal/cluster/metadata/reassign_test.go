package metadata

import (
	"bytes"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"pgregory.net/rapid"
)

// withSpares is newCluster with empty brokers 3 and 4.
func withSpares() *cluster {
	c := newCluster()
	c.start(3, "disk")
	c.start(4, "disk")
	return c
}

func (c *cluster) reassign(target ...int32) error {
	return c.do(Command{Reassign: []Reassignment{{TopicID: topicID, Target: target}}}).Items[0].Err()
}

func TestAReassignmentEndsOnceItsWholeTargetIsInSync(t *testing.T) {
	c := withSpares()
	require.NoError(t, c.reassign(4, 3, 2))
	p := c.first()
	assert.Equal(t, [][]int32{{4, 3, 2, 0, 1}, {4, 3}, {0, 1}}, [][]int32{p.Replicas, p.Adding, p.Removing})

	c.propose(0, c.change(0, 1, 2, 3))
	require.True(t, c.first().Reassigning())
	c.propose(0, c.change(0, 1, 2, 3, 4))
	assert.Equal(t, []int32{4, 3, 2}, c.first().Replicas)
	assert.False(t, c.first().Reassigning())
	assert.Equal(t, p.LeaderEpoch+1, c.first().LeaderEpoch)
	c.require(t, 4, 2, 3, 4)
}

func TestAReorderKeepsTheLeader(t *testing.T) {
	c := withSpares()
	require.NoError(t, c.reassign(2, 1, 0))
	assert.Equal(t, Partition{Replicas: []int32{2, 1, 0}, ISR: []int32{0, 1, 2}, PartitionEpoch: 1}, c.first())
}

func TestCancellingAndReplacingAReassignment(t *testing.T) {
	c := withSpares()
	require.ErrorIs(t, c.reassign(), kerr.NoReassignmentInProgress)
	require.NoError(t, c.reassign(0, 1, 3))
	require.NoError(t, c.reassign(0, 1, 4))
	assert.Equal(t, []int32{0, 1, 4, 2}, c.first().Replicas)
	require.NoError(t, c.reassign())
	assert.Equal(t, []int32{0, 1, 2}, c.first().Replicas)

	require.NoError(t, c.reassign(3, 4))
	c.propose(0, c.change(0, 1, 2, 3))
	c.crash(0, 1, 2)
	c.require(t, 3, 3)
	require.ErrorIs(t, c.reassign(), kerr.InvalidReplicaAssignment, "only a new replica has the records")
}

func TestReassignmentsAmongFailuresLoseNothing(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		c, brokers := withSpares(), rapid.Int32Range(0, 4)
		for range 60 {
			old, id := c.first(), brokers.Draw(t, "broker")
			switch rapid.IntRange(0, 6).Draw(t, "event") {
			case 0, 1: // with no brokers, this cancels
				_ = c.reassign(append([]int32(nil), rapid.SliceOfN(brokers, 0, 3).Draw(t, "target")...)...)
			case 2:
				c.crash(id)
			case 3:
				c.start(id, "disk")
			default:
				if old.Leader != NoLeader && !old.inSync(id) {
					c.propose(old.Leader, c.change(append(slices.Clone(old.ISR), id)...))
					old.ISR = append(slices.Clone(old.ISR), id)
				}
			}
			p := c.first()
			require.NotEmpty(t, p.ISR)
			require.Subset(t, old.ISR, p.ISR, "only its leader adds to an ISR")
			require.Subset(t, p.Replicas, slices.Concat(p.ISR, p.Adding, p.Removing))
			require.True(t, p.Leader == NoLeader || p.inSync(p.Leader))
			require.NotEmpty(t, p.Original())

			restored, err := Decode(bytes.NewBufferString(encoded(t, c.Image)))
			require.NoError(t, err)
			require.True(t, restored.Topic("t").Partitions[0].equal(p), "a snapshot keeps a reassignment")
		}
	})
}

func TestACopyRateLastsAsLongAsItsMove(t *testing.T) {
	limited := Command{Reassign: []Reassignment{{TopicID: topicID, Target: []int32{0, 1, 3}, CopyRate: 7}}}
	require.ErrorIs(t, withSpares().Allows(&limited), kerr.UnsupportedVersion)
	for name, end := range map[string]func(*cluster){
		"completed": func(c *cluster) { c.propose(0, c.change(0, 1, 2, 3)) },
		"cancelled": func(c *cluster) { require.NoError(t, c.reassign()) },
		"replaced":  func(c *cluster) { require.NoError(t, c.reassign(0, 1, 4)) },
	} {
		c := withSpares()
		raise := &LevelRaise{Level: SecondLevel}
		for _, b := range c.Brokers() {
			raise.Brokers = append(raise.Brokers, Upgraded{BrokerRef: b.Ref(), MinISR: 1})
		}
		c.do(Command{RaiseLevel: raise})
		c.do(limited)
		require.EqualValues(t, 7, c.first().CopyRate, name)
		faster := Command{Reassign: []Reassignment{{TopicID: topicID, CopyRate: 8, OnlyRate: true}}}
		c.do(faster)
		require.EqualValues(t, 8, c.first().CopyRate, name)
		end(c)
		ended := c.first()
		assert.Zero(t, ended.CopyRate, name)
		c.do(faster)
		assert.Equal(t, ended, c.first(), "a rate that comes late must not bring back a move that was %s", name)
	}
}
