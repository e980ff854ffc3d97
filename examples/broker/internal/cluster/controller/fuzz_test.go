package controller

import (
	"bytes"
	"encoding/json"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/hashicorp/raft"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/examples/broker/internal/cluster/metadata"
	"github.com/sluice/sluice/examples/broker/internal/cluster/quorum"
	"github.com/sluice/sluice/examples/broker/internal/cluster/rpc"
	"github.com/sluice/sluice/examples/broker/internal/testkit/garble"
)

type message struct {
	key  int16
	body any
}

// sensibleMessages has every API, in an order in which each gets as far as it can on one node.
func sensibleMessages(image *metadata.Image) []message {
	registered, _ := image.Broker(1)
	self := metadata.Broker{ID: 1, Epoch: registered.Epoch, Incarnation: "i", Directory: "d", Endpoints: map[string]metadata.Endpoint{"A": {Host: "h", Port: 1}}}
	ref, id := metadata.BrokerRef{ID: 1, Epoch: self.Epoch}, [16]byte{1}
	return []message{
		{Register.Key, new(self)},
		{SendHeartbeat.Key, &Heartbeat{Broker: self, Applied: image.Version}},
		{Propose.Key, &metadata.Command{CreateTopics: []metadata.NewTopic{{Name: "t", ID: id, Assignment: [][]int32{{1}}}}}},
		{Propose.Key, &metadata.Command{AlterISR: &metadata.ISRProposal{Leader: ref, Changes: []metadata.ISRChange{{TopicID: id, ISR: []int32{1}, BrokerEpochs: []int64{0}}}}}},
		{Propose.Key, &metadata.Command{AllocateProducerIDs: &ref}},
		{Fetch.Key, &Position{}},
		{Fetch.Key, &Position{SnapshotVersion: image.Version, SnapshotBytes: 9}},
		{Fetch.Key, &Position{Version: image.Version}},
		{Latest.Key, &struct{}{}},
		{Fetch.Key, &Position{Of: &Node{ID: 1, BrokerEpoch: self.Epoch, Level: metadata.MaxLevel}}},
		{Fetch.Key, &Position{Of: &Node{ID: 2, CanVote: true, Directory: metadata.DirectoryUUID("d")}}},
		{DescribeQuorum.Key, &struct{}{}},
		{AddVoter.Key, &quorum.Voter{ID: 2, Addr: "h:1", Directory: metadata.DirectoryUUID("d")}},
		{RemoveVoter.Key, new(int32(2))},
		{Unregister.Key, &ref},
		{TakeAttendance.Key, &struct{}{}},
	}
}

func FuzzControllerRequests(f *testing.F) {
	kinds := len(sensibleMessages(new(metadata.Image)))
	garble.Seed(f, kinds)
	f.Fuzz(func(t *testing.T, data []byte) {
		synctest.Test(t, func(t *testing.T) {
			c, script := startAlone(t, Balancing{}), garble.Script(data)
			endpoints := c.endpoints()
			for i := range script.Choices(kinds) {
				m := sensibleMessages(c.log.image())[i]
				script.Edit(m.body)
				body, err := json.Marshal(struct{ Body any }{m.body})
				require.NoError(t, err)
				_, err = endpoints[slices.IndexFunc(endpoints, func(e rpc.Endpoint) bool { return e.Key == m.key })].Answer(t.Context(), body)
				require.NoError(t, err)
			}
			synctest.Wait()
			require.True(t, c.Active())
			var snapshot bytes.Buffer
			require.NoError(t, c.log.image().Encode(&snapshot))
			require.NoError(t, c.log.CheckSnapshot(snapshot.Bytes()))
		})
	})
}

func TestAnEntryThatIsNotJSONDoesNotStopTheUpdates(t *testing.T) {
	l := newReplicatedLog()
	l.Apply(&raft.Log{Index: 2, Data: []byte("{")})
	entries, _, _ := l.after(1)
	require.Len(t, entries, 1)
	_, err := json.Marshal(Update{Entries: entries})
	require.NoError(t, err)
}
