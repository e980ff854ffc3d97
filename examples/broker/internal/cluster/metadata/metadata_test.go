package metadata

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"pgregory.net/rapid"

	"github.com/sluice/sluice/handlers/logs/topicconfig"
	"github.com/sluice/sluice/internal/seeded"
)

func TestMain(m *testing.M) { seeded.Main(m) }

var topicID = [16]byte{1}

// A cluster is an image that moves on with each command.
type cluster struct{ *Image }

// newCluster has brokers 0, 1 and 2, and the topic "t" with one partition on all of them.
func newCluster() *cluster {
	c := &cluster{new(Image)}
	for id := range int32(3) {
		c.start(id, "disk")
	}
	c.do(Command{CreateTopics: []NewTopic{{Name: "t", ID: topicID, Assignment: [][]int32{{0, 1, 2}}}}})
	return c
}

func (c *cluster) do(command Command) (result Result) {
	c.Image, result = c.Apply(c.Version+1, &command)
	return result
}

func (c *cluster) ref(id int32) *BrokerRef { return &BrokerRef{id, c.brokers[id].Epoch} }

func (c *cluster) register(id int32, directory string) Result {
	return c.do(Command{Register: &Broker{ID: id, Incarnation: fmt.Sprint(c.Version), Directory: directory}})
}

func (c *cluster) start(id int32, directory string) {
	c.register(id, directory)
	c.do(Command{Unfence: c.ref(id)})
}

func (c *cluster) crash(ids ...int32) {
	var refs []BrokerRef
	for _, id := range ids {
		refs = append(refs, *c.ref(id))
	}
	c.do(Command{Fence: refs})
}

func (c *cluster) first() Partition { return c.Topic("t").Partitions[0] }

func (c *cluster) change(isr ...int32) ISRChange {
	change := ISRChange{TopicID: topicID, LeaderEpoch: c.first().LeaderEpoch, PartitionEpoch: c.first().PartitionEpoch, ISR: isr}
	for _, id := range isr {
		change.BrokerEpochs = append(change.BrokerEpochs, c.ref(id).Epoch)
	}
	return change
}

func (c *cluster) propose(from int32, change ISRChange) Result {
	return c.do(Command{AlterISR: &ISRProposal{Leader: *c.ref(from), Changes: []ISRChange{change}}})
}

func (c *cluster) elect(unclean bool) error {
	return c.do(Command{Elect: []Election{{TopicID: topicID, Partitions: []int32{0}, Unclean: unclean}}}).Items[0].Err()
}

func (c *cluster) require(t *testing.T, leader int32, isr ...int32) {
	t.Helper()
	require.Equal(t, leader, c.first().Leader)
	require.ElementsMatch(t, isr, c.first().ISR)
}

func TestCleanAndPreferredElections(t *testing.T) {
	c := newCluster()
	require.ErrorIs(t, c.elect(false), kerr.ElectionNotNeeded)
	c.crash(0)
	c.require(t, 1, 1, 2)
	assert.EqualValues(t, 1, c.first().LeaderEpoch)

	c.start(0, "disk")
	require.ErrorIs(t, c.elect(false), kerr.PreferredLeaderNotAvailable)
	assert.Empty(t, c.PreferredElections(10))
	c.propose(1, c.change(0, 1, 2))
	assert.Equal(t, []Election{{TopicID: topicID, Partitions: []int32{0}}}, c.PreferredElections(10))
	assert.Empty(t, c.PreferredElections(0))
	require.NoError(t, c.elect(false))
	c.require(t, 0, 0, 1, 2)
}

func TestBrokersFencedTogetherAllStayEligible(t *testing.T) {
	for _, survivor := range []int32{0, 1} {
		c := newCluster()
		c.crash(2)
		c.crash(0, 1)
		c.start(2, "disk")
		c.require(t, NoLeader, 0, 1)
		c.start(survivor, "disk")
		c.require(t, survivor, survivor)
	}
}

func TestUncleanElections(t *testing.T) {
	for name, allow := range map[string]Command{
		"by request": {Elect: []Election{{TopicID: topicID, Partitions: []int32{0}, Unclean: true}}},
		"by topic":   {AlterConfigs: []ConfigChange{{TopicID: topicID, Values: map[string]*string{uncleanSetting: new("true")}}}},
		"by cluster": {AlterConfigs: []ConfigChange{{Broker: new(int32(AllBrokers)), Values: map[string]*string{uncleanSetting: new("True")}}}},
		"by default": {Activate: &Activation{UncleanByDefault: true}},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster()
			c.crash(2)
			c.crash(0, 1)
			require.ErrorIs(t, c.elect(true), kerr.EligibleLeadersNotAvailable)
			c.start(2, "disk")
			c.require(t, NoLeader, 0, 1)
			c.do(allow)
			c.require(t, 2, 2)
		})
	}
}

func TestABrokerWithANewDiskIsNotElected(t *testing.T) {
	c := newCluster()
	c.crash(0, 1, 2)
	c.start(0, "new disk")
	c.require(t, NoLeader, 1, 2)
}

func TestShuttingDownLeadsOnlyWhatNobodyElseCan(t *testing.T) {
	c := newCluster()
	c.do(Command{ShutDown: c.ref(0)})
	c.require(t, 1, 1, 2)
	c.crash(2)
	c.do(Command{ShutDown: c.ref(1)})
	c.require(t, 1, 1)
	c.crash(1)
	c.require(t, NoLeader, 1)
}

func TestCommandsForAnEarlierProcessDoNothing(t *testing.T) {
	c := newCluster()
	require.ErrorIs(t, c.register(0, "disk").Refused.Err(), kerr.DuplicateBrokerRegistration)
	old := c.ref(2)
	c.crash(2)
	c.start(2, "disk")
	c.do(Command{Fence: []BrokerRef{*old}})
	for _, command := range []Command{{ShutDown: old}, {AllocateProducerIDs: old}, {AlterISR: &ISRProposal{Leader: *old}}} {
		require.ErrorIs(t, c.do(command).Refused.Err(), kerr.StaleBrokerEpoch)
	}
	assert.True(t, c.active(2))
}

func TestISRRefusals(t *testing.T) {
	c := newCluster()
	c.crash(1, 2)
	c.start(1, "disk")
	for name, tc := range map[string]struct {
		from int32
		isr  []int32
		edit func(*ISRChange)
		want *kerr.Error
	}{
		"old leader epoch":    {0, []int32{0, 1}, func(c *ISRChange) { c.LeaderEpoch-- }, kerr.FencedLeaderEpoch},
		"old partition epoch": {0, []int32{0, 2}, func(c *ISRChange) { c.PartitionEpoch-- }, kerr.InvalidUpdateVersion},
		"earlier process":     {0, []int32{0, 1}, func(c *ISRChange) { c.BrokerEpochs[1]-- }, kerr.IneligibleReplica},
		"no such partition":   {0, []int32{0}, func(c *ISRChange) { c.Partition = 1 }, kerr.UnknownTopicID},
		"fenced":              {0, []int32{0, 2}, nil, kerr.IneligibleReplica},
		"not the leader":      {1, []int32{0, 1}, nil, kerr.InvalidRequest},
		"without the leader":  {0, []int32{1}, nil, kerr.InvalidRequest},
		"repeated":            {0, []int32{0, 0}, nil, kerr.InvalidRequest},
		"not a replica":       {0, []int32{0, 5}, nil, kerr.InvalidRequest},
	} {
		change := c.change(tc.isr...)
		if tc.edit != nil {
			tc.edit(&change)
		}
		assert.Equal(t, tc.want.Code, c.propose(tc.from, change).ISRs[0].ErrorCode, name)
		c.require(t, 0, 0)
	}
}

func TestTheClusterHasALimitOnPartitions(t *testing.T) {
	c := largeCluster(topicconfig.MaxPartitions/topicconfig.MaxTopicPartitions, topicconfig.MaxTopicPartitions)
	another := Command{CreateTopics: []NewTopic{{Name: "another", ID: NewID(), Assignment: [][]int32{{0}}}}}
	require.ErrorIs(t, c.do(another).Items[0].Err(), kerr.PolicyViolation)
	c.do(Command{DeleteTopics: [][16]byte{c.Topic("0").ID}})
	require.NoError(t, c.do(another).Items[0].Err())
	require.NoError(t, c.do(another).Items[0].Err(), "a retry")
}

func TestNames(t *testing.T) {
	for _, name := range []string{"", ".", "..", "a/b", "é", "a b", strings.Repeat("n", 250)} {
		require.ErrorIs(t, topicconfig.CheckName(name), kerr.InvalidTopicException, name)
	}
	for _, name := range []string{"a", "...", "A-z_0.9", strings.Repeat("n", 249)} {
		require.NoError(t, topicconfig.CheckName(name))
	}
}

func encoded(t require.TestingT, m *Image) string {
	var out strings.Builder
	require.NoError(t, m.Encode(&out))
	return out.String()
}

func anyCommand(t *rapid.T, c *cluster) Command {
	brokers := rapid.Int32Range(0, 3)
	id, ids := brokers.Draw(t, "broker"), rapid.SliceOfN(brokers, 0, 3).Draw(t, "brokers")
	other := [16]byte{15: rapid.ByteRange(1, 2).Draw(t, "topic")}
	return rapid.SampledFrom([]Command{
		{Register: &Broker{ID: id, Incarnation: fmt.Sprint(c.Version), Directory: fmt.Sprint(len(ids) / 3)}},
		{Unfence: c.ref(id)},
		{ShutDown: c.ref(id)},
		{Fence: []BrokerRef{*c.ref(id), *c.ref(int32(len(ids)))}},
		{AlterISR: &ISRProposal{Leader: *c.ref(id), Changes: []ISRChange{c.change(ids...)}}},
		{AllocateProducerIDs: c.ref(id)},
		{CreateTopics: []NewTopic{{Name: fmt.Sprint(id), ID: other, Assignment: [][]int32{ids}}}},
		{DeleteTopics: [][16]byte{other}},
		{AddPartitions: []NewPartitions{{TopicID: other, From: int(id), Assignment: [][]int32{ids}}}},
		{AlterConfigs: []ConfigChange{{TopicID: other, Values: map[string]*string{uncleanSetting: new("true")}}}},
		{Elect: []Election{{TopicID: topicID, Partitions: []int32{0, id}}}},
	}).Draw(t, "command")
}

func TestAnyCommandsKeepTheRules(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		c := newCluster()
		for range 40 {
			before, was, command := c.Image, encoded(t, c.Image), anyCommand(t, c)
			restored, err := Decode(bytes.NewBufferString(was))
			require.NoError(t, err)
			restored, restoredResult := restored.Apply(c.Version+1, &command)
			require.Equal(t, restoredResult, c.do(command))
			require.Equal(t, encoded(t, restored), encoded(t, c.Image), "a node that began from a snapshot agrees")
			require.Equal(t, was, encoded(t, before), "an image never changes")

			for topic := range c.Topics() {
				require.Same(t, topic, c.Topic(topic.Name))
				for _, p := range topic.Partitions {
					require.Subset(t, p.Replicas, p.ISR)
					require.Equal(t, p.Leader != NoLeader, slices.Contains(p.ISR, p.Leader))
					require.Equal(t, p.Leader != NoLeader, slices.ContainsFunc(p.ISR, func(id int32) bool { return !c.brokers[id].Fenced }))
				}
			}
			require.ElementsMatch(t, slices.DeleteFunc(c.SortedTopics(), (*Topic).isSettled), slices.Collect(c.UnsettledTopics()))
			require.Len(t, slices.Collect(restored.UnsettledTopics()), c.unsettled.Len())
			old, now := before.Topic("t").Partitions[0], c.first()
			require.Equal(t, old.Leader != now.Leader, now.LeaderEpoch > old.LeaderEpoch)
			require.Equal(t, before.Topic("t") != c.Topic("t"), now.PartitionEpoch > old.PartitionEpoch)
			require.True(t, now.Leader == NoLeader || slices.Contains(old.ISR, now.Leader), "only a member of the ISR is elected")
		}
	})
}

// largeCluster has broker 0 lead every partition.
func largeCluster(topics, partitionsEach int) *cluster {
	c := newCluster()
	c.do(Command{DeleteTopics: [][16]byte{topicID}})
	var create Command
	for i := range topics {
		assignment := slices.Repeat([][]int32{{0, 1, 2}}, partitionsEach)
		create.CreateTopics = append(create.CreateTopics, NewTopic{Name: fmt.Sprint(i), ID: NewID(), Assignment: assignment})
	}
	c.do(create)
	return c
}

// BenchmarkReelection fences a broker that leads every partition.
func BenchmarkReelection(b *testing.B) {
	for _, perTopic := range []int{100, 1} {
		for _, partitions := range []int{10_000, 30_000, 100_000} {
			b.Run(fmt.Sprintf("partitions=%d/per_topic=%d", partitions, perTopic), func(b *testing.B) {
				c := largeCluster(partitions/perTopic, perTopic)
				var after *Image
				for b.Loop() {
					after, _ = c.Apply(c.Version+1, &Command{Fence: []BrokerRef{*c.ref(0)}})
				}
				b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*partitions), "ns/partition")
				moved := 0
				for t := range after.Topics() {
					for _, p := range t.Partitions {
						moved += int(p.Leader)
					}
				}
				require.Equal(b, partitions, moved, "broker 1 leads them all")
			})
		}
	}
}
