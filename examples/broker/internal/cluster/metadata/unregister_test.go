package metadata

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
)

func TestAnUnregisteredBrokerKeepsItsOldReplicasAndGetsNoNewOnes(t *testing.T) {
	c := comparingCluster(t)
	unregister := func(id int32) error { return c.do(Command{Unregister: c.ref(id)}).Refused.Err() }
	require.ErrorContains(t, unregister(2), "still running")
	require.Error(t, unregister(7))
	c.crash(2)
	before := c.first()
	require.NoError(t, unregister(2))
	require.NoError(t, unregister(2), "a retry")

	restored, err := Decode(bytes.NewReader(c.encoded(t)))
	require.NoError(t, err)
	c.Image = restored
	assert.Equal(t, before, c.first())
	assert.Len(t, c.Brokers(), 2)
	created := c.do(Command{CreateTopics: []NewTopic{{Name: "u", ID: [16]byte{2}, Assignment: [][]int32{{0, 2}}}}})
	require.ErrorIs(t, created.Items[0].Err(), kerr.InvalidReplicaAssignment)
	require.ErrorIs(t, c.do(Command{Unfence: c.ref(2)}).Refused.Err(), kerr.StaleBrokerEpoch)

	require.NoError(t, c.arrive(2, Past{BrokerEpoch: c.ref(2).Epoch, Stop: Clean}).Refused.Err())
	assert.Len(t, c.Brokers(), 3)
}

func TestTheFirstLevelUnregistersOnlyAsItRises(t *testing.T) {
	c := newCluster()
	raise := Command{RaiseLevel: &LevelRaise{
		Level: SecondLevel, Brokers: []Upgraded{{*c.ref(0), 1}, {*c.ref(1), 1}}, Gone: []BrokerRef{*c.ref(2)},
	}}
	require.Error(t, c.do(raise).Refused.Err(), "the broker is running, and may be of an older release")
	c.crash(2)
	require.ErrorIs(t, c.do(Command{Unregister: c.ref(2)}).Refused.Err(), kerr.UnsupportedVersion)
	require.NoError(t, c.do(raise).Refused.Err())
	assert.Equal(t, SecondLevel, c.Level())
	assert.Len(t, c.Brokers(), 2)
}
