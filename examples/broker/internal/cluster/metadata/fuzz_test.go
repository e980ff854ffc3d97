package metadata

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sluice/sluice/examples/broker/internal/testkit/garble"
)

// sensibleCommands has one of each kind, for a cluster from newCluster.
func sensibleCommands(c *cluster) []Command {
	change := ISRChange{TopicID: topicID}
	leader := c.ref(0)
	if t := c.TopicByID(topicID); t != nil {
		p := t.Partitions[0]
		leader, change.LeaderEpoch, change.PartitionEpoch = c.ref(p.Leader), p.LeaderEpoch, p.PartitionEpoch
		for _, id := range p.Replicas {
			change.ISR, change.BrokerEpochs = append(change.ISR, id), append(change.BrokerEpochs, c.ref(id).Epoch)
		}
	}
	return []Command{
		{Activate: &Activation{ClusterID: "c", UncleanByDefault: true}},
		{Reassign: []Reassignment{{TopicID: topicID, Target: []int32{1, 2}}}},
		{AlterISR: &ISRProposal{Leader: *leader, Changes: []ISRChange{change}}},
		{Fence: []BrokerRef{*c.ref(0), *c.ref(1)}},
		{Register: &Broker{ID: 0, Incarnation: "next", Directory: "other disk", Endpoints: map[string]Endpoint{"A": {"host", 1}}}},
		{Readvertise: &Broker{ID: 1, Epoch: c.ref(1).Epoch, ReplicaAddr: "host:2"}},
		{Unfence: c.ref(0)},
		{Reassign: []Reassignment{{TopicID: topicID, Target: []int32{0}}, {TopicID: topicID}}},
		{ShutDown: c.ref(2)},
		{AllocateProducerIDs: c.ref(0)},
		{CreateTopics: []NewTopic{{Name: "u", ID: [16]byte{2}, Assignment: [][]int32{{0}, {1}}}}},
		{AddPartitions: []NewPartitions{{TopicID: topicID, From: 1, Assignment: [][]int32{{2, 1, 0}}}}},
		{AlterConfigs: []ConfigChange{{TopicID: topicID, Values: map[string]*string{uncleanSetting: new("true")}}, {Broker: new(int32(1))}}},
		{Elect: []Election{{TopicID: topicID, Partitions: []int32{0}}}},
		{Fence: []BrokerRef{*c.ref(1), *c.ref(2)}},
		{RaiseLevel: &LevelRaise{Level: SecondLevel, Brokers: []Upgraded{{*c.ref(0), 1}, {*c.ref(1), 1}}, Gone: []BrokerRef{*c.ref(2)}}},
		{Unregister: c.ref(1)},
		{DeleteTopics: [][16]byte{topicID}},
	}
}

func (c *cluster) encoded(t testing.TB) []byte {
	var buffer bytes.Buffer
	require.NoError(t, c.Encode(&buffer))
	return buffer.Bytes()
}

func (c *cluster) asSnapshot(t testing.TB) (s snapshot) {
	require.NoError(t, json.Unmarshal(c.encoded(t), &s))
	return s
}

func decodeSnapshot(t testing.TB, s snapshot) (*Image, error) {
	encoded, err := json.Marshal(s)
	require.NoError(t, err)
	return Decode(bytes.NewReader(encoded))
}

// requireShortcutsHold compares the lists that spare a walk of all topics with such a walk.
func requireShortcutsHold(t *testing.T, before, after *Image) {
	var unsettled []*Topic
	patched := map[[16]byte]*Topic{}
	for topic := range before.Topics() {
		patched[topic.ID] = topic
	}
	for old, now := range after.ChangedTopics(before) {
		if now == nil {
			delete(patched, old.ID)
		} else {
			patched[now.ID] = now
		}
	}
	for topic := range after.Topics() {
		require.Same(t, topic, patched[topic.ID])
		if !topic.isSettled() {
			unsettled = append(unsettled, topic)
		}
	}
	require.Len(t, patched, after.topics.Len())
	require.ElementsMatch(t, unsettled, slices.Collect(after.UnsettledTopics()))
}

func FuzzCommands(f *testing.F) {
	start := newCluster()
	kinds, untouched := len(sensibleCommands(start)), start.encoded(f)
	garble.Seed(f, kinds)
	f.Fuzz(func(t *testing.T, data []byte) {
		c, script := &cluster{start.Image}, garble.Script(data)
		for i := range script.Choices(kinds) {
			sent, logged := sensibleCommands(c)[i], Command{}
			script.Edit(&sent)
			entry, err := json.Marshal(sent)
			require.NoError(t, err)
			require.NoError(t, json.Unmarshal(entry, &logged))
			before := c.Image
			c.do(logged)
			requireShortcutsHold(t, before, c.Image)
			c.PreferredElections(10)
		}
		// Decode checks that the image makes sense.
		restored, err := Decode(bytes.NewReader(c.encoded(t)))
		require.NoError(t, err)
		require.Equal(t, c.partitionCount, restored.partitionCount)
		require.Equal(t, c.encoded(t), (&cluster{restored}).encoded(t))
		require.Equal(t, untouched, start.encoded(t))
	})
}

func FuzzSnapshot(f *testing.F) {
	start := newCluster()
	start.do(Command{CreateTopics: []NewTopic{{Name: "u", ID: [16]byte{2}, Assignment: [][]int32{{0}}}}})
	start.do(Command{Reassign: []Reassignment{{TopicID: [16]byte{2}, Target: []int32{1}}}})
	kinds := len(sensibleCommands(start))
	garble.Seed(f, kinds)
	f.Fuzz(func(t *testing.T, data []byte) {
		if image, err := Decode(bytes.NewReader(data)); err == nil {
			image.PreferredElections(10)
		}
		s, script := start.asSnapshot(t), garble.Script(data)
		script.Edit(&s)
		script.Edit(&s)
		image, err := decodeSnapshot(t, s)
		if err != nil {
			return
		}
		c := &cluster{image}
		for i := range script.Choices(kinds) {
			c.PreferredElections(10)
			c.do(sensibleCommands(c)[i])
		}
		for topic := range c.Topics() {
			require.Same(t, topic, c.Topic(topic.Name))
			for _, p := range topic.Partitions {
				require.NotEmpty(t, p.Replicas)
				require.Contains(t, append([]int32{NoLeader}, p.Replicas...), p.Leader)
			}
		}
	})
}

func TestSenselessSnapshotsAreRefused(t *testing.T) {
	for name, edit := range map[string]func(*snapshot, *Partition){
		"no replicas":      func(_ *snapshot, p *Partition) { *p = Partition{Leader: NoLeader} },
		"unknown replica":  func(_ *snapshot, p *Partition) { p.Replicas = append(p.Replicas, 9) },
		"foreign leader":   func(_ *snapshot, p *Partition) { p.Leader = 9 },
		"foreign ISR":      func(_ *snapshot, p *Partition) { p.ISR = append(p.ISR, 9) },
		"move to nowhere":  func(_ *snapshot, p *Partition) { p.Removing = p.Replicas },
		"no partitions":    func(s *snapshot, _ *Partition) { s.Topics[0].Partitions = nil },
		"a topic repeated": func(s *snapshot, _ *Partition) { s.Topics = append(s.Topics, s.Topics[0]) },
	} {
		s := newCluster().asSnapshot(t)
		edit(&s, &s.Topics[0].Partitions[0])
		_, err := decodeSnapshot(t, s)
		assert.Error(t, err, name)
	}
}

func TestABrokerThatCannotBeDescribedToClientsIsRefused(t *testing.T) {
	c := newCluster()
	for _, command := range []Command{
		{Register: &Broker{ID: 3, Incarnation: "i", Directory: "d", Rack: strings.Repeat("r", 1<<15)}},
		{Readvertise: &Broker{ID: 0, Epoch: c.ref(0).Epoch, Endpoints: map[string]Endpoint{"A": {"host", 1 << 16}}}},
	} {
		assert.ErrorIs(t, c.do(command).Refused.Err(), kerr.InvalidRequest)
	}
}
