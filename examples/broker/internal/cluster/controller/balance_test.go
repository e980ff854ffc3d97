package controller

import (
	"bytes"
	"math"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/examples/broker/internal/cluster/metadata"
)

func TestOneCheckReturnsEveryLeader(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := startAlone(t, Balancing{})
		do := func(command metadata.Command) metadata.Result {
			result, err := c.commit(t.Context(), &command)
			require.NoError(t, err)
			return result
		}
		for id := range int32(2) {
			epoch := do(metadata.Command{Register: &metadata.Broker{ID: id, Incarnation: "first", Directory: "disk"}}).Version
			do(metadata.Command{Unfence: &metadata.BrokerRef{ID: id, Epoch: epoch}})
		}
		// A new order of the same replicas leaves the leaders where they are.
		const partitions = metadata.MaxElections + 1
		id := metadata.NewID()
		assignment := slices.Repeat([][]int32{{0, 1}}, partitions)
		do(metadata.Command{CreateTopics: []metadata.NewTopic{{Name: "wide", ID: id, Assignment: assignment}}})
		var moves []metadata.Reassignment
		for index := range int32(partitions) {
			moves = append(moves, metadata.Reassignment{TopicID: id, Partition: index, Target: []int32{1, 0}})
		}
		do(metadata.Command{Reassign: moves})
		require.Len(t, c.log.image().PreferredElections(partitions)[0].Partitions, partitions)

		c.rebalance(t.Context())
		for _, p := range c.log.image().TopicByID(id).Partitions {
			require.EqualValues(t, 1, p.Leader)
		}
		assert.Empty(t, slices.Collect(c.log.image().UnsettledTopics()))
	})
}

func TestTheLargestElectionFitsAnEntry(t *testing.T) {
	worst := metadata.Election{TopicID: [16]byte(bytes.Repeat([]byte{255}, 16)), Partitions: []int32{math.MaxInt32}}
	_, err := EntryFor(&metadata.Command{Elect: slices.Repeat([]metadata.Election{worst}, metadata.MaxElections)})
	assert.NoError(t, err)
}
