package metadata

import (
	"bytes"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
)

// comparingCluster is newCluster at SecondLevel, with min.insync.replicas=2, in leader epoch 4.
func comparingCluster(t *testing.T) *cluster {
	c := newCluster()
	raise := &LevelRaise{Level: SecondLevel}
	for _, b := range c.Brokers() {
		raise.Brokers = append(raise.Brokers, Upgraded{BrokerRef: b.Ref(), MinISR: 2})
	}
	require.NoError(t, c.do(Command{RaiseLevel: raise}).Refused.Err())
	c.report(0, LogReport{LogEpoch: 3})
	return c
}

// logOf takes pairs of a leader epoch and where it ends.
func logOf(committed Mark, epochsAndEnds ...int64) *Copy {
	c := &Copy{Committed: committed}
	for i := 0; i < len(epochsAndEnds); i += 2 {
		c.Epochs = append(c.Epochs, EpochStart{Epoch: int32(epochsAndEnds[i]), Offset: c.End})
		c.End = epochsAndEnds[i+1]
	}
	return c
}

func (c *cluster) report(id int32, r LogReport) {
	r.TopicID, r.LeaderEpoch = topicID, c.first().LeaderEpoch
	c.do(Command{Report: &Reports{Broker: *c.ref(id), Logs: []LogReport{r}}})
}

func (c *cluster) arrive(id int32, past Past) Result {
	return c.do(Command{Arrive: &Arrival{Broker: Broker{ID: id, Incarnation: fmt.Sprint(c.Version), Directory: "disk"}, Past: past, DefaultMinISR: 2}})
}

func (c *cluster) comeBack(id int32, stop Stop, log *Copy) {
	c.arrive(id, Past{BrokerEpoch: c.ref(id).Epoch, Stop: stop})
	c.report(id, LogReport{Copy: log})
	c.do(Command{Unfence: c.ref(id)})
}

func (c *cluster) set(name, value string) {
	c.do(Command{AlterConfigs: []ConfigChange{{TopicID: topicID, Values: map[string]*string{name: &value}}}})
}

func TestThoseWhoLeaveAnISRThatIsTooSmallStayEligible(t *testing.T) {
	c := comparingCluster(t)
	c.crash(2)
	assert.Empty(t, c.first().Eligible, "the other two can still commit")
	c.crash(1)
	assert.Equal(t, []int32{1}, c.first().Eligible)

	restored, err := Decode(bytes.NewBufferString(encoded(t, c.Image)))
	require.NoError(t, err)
	assert.Equal(t, c.first(), restored.Topic("t").Partitions[0])

	lowered := *c
	lowered.set(minISRSetting, "1")
	assert.Empty(t, lowered.first().Eligible)

	c.crash(0)
	c.comeBack(2, Clean, logOf(Mark{}, 0, 5))
	assert.Equal(t, &Wait{For: []int32{0, 1}}, c.Waiting(c.first()))
	c.comeBack(1, Clean, logOf(Mark{}, 0, 9))
	c.require(t, 1, 1)
	assert.Zero(t, c.first().Reset)
}

func TestWithNoWholeCopyTheFullestOfAllLeads(t *testing.T) {
	c := comparingCluster(t)
	c.crash(0, 1, 2)
	c.comeBack(0, Rebooted, logOf(Mark{}, 0, 50))
	c.comeBack(1, Rebooted, logOf(Mark{}, 0, 20, 1, 30))
	assert.Equal(t, &Wait{For: []int32{2}}, c.Waiting(c.first()))

	hasty := *c
	require.NoError(t, hasty.elect(true))
	hasty.require(t, 1, 1)

	c.comeBack(2, Rebooted, logOf(Mark{}, 0, 20, 1, 31))
	c.require(t, 2, 2)
	assert.Equal(t, Reset{LeaderEpoch: c.first().LeaderEpoch, From: Mark{Epoch: 1, End: 31}}, c.first().Reset)
	assert.Zero(t, c.first().Vouched(0, 50), "so broker 0 gives way")
}

// A leader can commit records of an earlier epoch than one that has been abandoned.
func TestAnOldDirectoryDoesNotWinOnALaterEpoch(t *testing.T) {
	c := comparingCluster(t)
	c.crash(0, 1, 2)
	c.comeBack(0, Copied, logOf(Mark{}, 0, 10, 2, 15))
	c.comeBack(1, Killed, logOf(Mark{}, 0, 12))
	c.require(t, 1, 1)
}

func TestACandidateThatReturnsBeforeAnyCommitIsCompared(t *testing.T) {
	c := comparingCluster(t)
	c.crash(0, 1, 2)
	c.comeBack(0, Killed, logOf(Mark{}))
	c.require(t, 0, 0)
	c.comeBack(1, Killed, nil)
	c.require(t, NoLeader, 0)
	c.report(0, LogReport{Copy: logOf(Mark{})})
	c.report(1, LogReport{Copy: logOf(Mark{}, 0, 100)})
	c.require(t, 1, 1)
}

func TestAnObjectionEndsInTheObjectorsFavourOrInAWait(t *testing.T) {
	objector := logOf(Mark{Epoch: 0, End: 100}, 0, 100)
	for _, committedSince := range []Mark{{}, {Epoch: 4, End: 15}} {
		c := comparingCluster(t)
		c.report(2, LogReport{Objects: true})
		require.EqualValues(t, NoLeader, c.first().Leader)
		c.report(0, LogReport{Copy: logOf(committedSince, 0, 10, 4, 15)})
		c.report(1, LogReport{Copy: logOf(committedSince, 0, 10, 4, 15)})
		c.report(2, LogReport{Copy: objector})
		if committedSince == (Mark{}) {
			c.require(t, 2, 2)
			assert.Empty(t, c.first().Eligible)
			continue
		}
		assert.Equal(t, &Wait{Conflict: true}, c.Waiting(c.first()))
		require.NoError(t, c.elect(true))
		c.require(t, 1, 1)
	}
}

func TestALeaderWithABadDiskHandsOverIfItCan(t *testing.T) {
	c := comparingCluster(t)
	for _, next := range []int32{1, 2, 2} {
		c.report(c.first().Leader, LogReport{Fault: Unwritable})
		assert.Equal(t, next, c.first().Leader)
	}
	assert.Equal(t, []int32{1}, c.first().Eligible)
}

func TestOlderMetadataStaysOlderWhileTheControllerRuns(t *testing.T) {
	c := comparingCluster(t)
	for _, past := range []Past{{BrokerEpoch: c.ref(0).Epoch + 1}, {BrokerEpoch: c.ref(0).Epoch, Changes: c.Changes() + 1}} {
		for range 5 {
			c.do(Command{Activate: &Activation{}})
			c.crash(0)
			require.ErrorIs(t, c.arrive(0, past).Refused.Err(), kerr.InvalidRegistration)
		}
	}
}

func TestOlderMetadataStaysOlderHoweverMuchItChanges(t *testing.T) {
	c := comparingCluster(t)
	changeUnder := func(c *cluster, era int64) {
		c.do(Command{Activate: &Activation{Era: era}})
		c.set("retention.ms", "1")
	}
	pastOf := func(c *cluster) Past {
		return Past{BrokerEpoch: c.ref(0).Epoch, Changes: c.Changes(), Era: c.Era(), Stop: Clean}
	}
	changeUnder(c, 1)
	c.crash(0, 1, 2)
	backup, shared := encoded(t, c.Image), pastOf(c)
	c.set("retention.ms", "2")
	forgotten := pastOf(c)

	image, err := Decode(bytes.NewBufferString(backup))
	require.NoError(t, err)
	restored := &cluster{image}
	for era := range int64(maxEras - 1) {
		restored.do(Command{Activate: &Activation{Era: -1}}) // it changes nothing
		changeUnder(restored, 2+era)
		require.ErrorIs(t, restored.arrive(0, forgotten).Refused.Err(), kerr.InvalidRegistration)
		require.False(t, restored.Forgets(shared.Changes, shared.Era))
	}
	assert.Equal(t, shared.Era, restored.eraOf(shared.Changes))

	accepted := *restored
	arrival := &Arrival{Broker: Broker{ID: 0, Incarnation: "next", Directory: "disk"}, Past: forgotten, AcceptsOlder: true}
	require.NoError(t, accepted.do(Command{Arrive: arrival}).Refused.Err())
	assert.Equal(t, unproven, accepted.first().standing(0))

	changeUnder(restored, 1000)
	assert.Len(t, restored.eras, maxEras)
	require.NoError(t, restored.arrive(0, shared).Refused.Err(), "it has only been away for long")
}

func TestTheFirstLevelStoresNothingNew(t *testing.T) {
	c := newCluster()
	c.do(Command{Activate: &Activation{Era: 1}})
	c.crash(0, 1)
	require.ErrorIs(t, c.arrive(0, Past{}).Refused.Err(), kerr.UnsupportedVersion)
	require.ErrorIs(t, c.do(Command{Report: &Reports{Broker: *c.ref(2)}}).Refused.Err(), kerr.UnsupportedVersion)
	require.ErrorIs(t, c.do(Command{RaiseLevel: &LevelRaise{Level: MaxLevel}}).Refused.Err(), kerr.StaleBrokerEpoch)
	assert.NotRegexp(t, "Level|MinISR|Changes|Eras|Eligible|Doubtful|Unheard|Copies|Reset|Killed|StartedFrom", encoded(t, c.Image))

	_, err := Decode(bytes.NewBufferString(`{"Level":99}`))
	require.ErrorContains(t, err, "feature level 99")
}

// Retention has taken the old leader's log past the point where an unclean election left it behind.
func TestAnAbandonedLogDoesNotWinByHavingDeletedMore(t *testing.T) {
	for name, abandoned := range map[string]*Copy{
		"with records": {Start: 1000, End: 2000, Epochs: []EpochStart{{Epoch: 0}}},
		"emptied":      {Start: 2000, End: 2000},
	} {
		t.Run(name, func(t *testing.T) {
			c := comparingCluster(t)
			c.crash(1)
			c.crash(0, 2)
			c.comeBack(1, Clean, logOf(Mark{}, 0, 50))
			require.NoError(t, c.elect(true))
			since := Mark{Epoch: c.first().LeaderEpoch, End: 60}
			c.crash(1)
			c.comeBack(0, Clean, abandoned)
			c.comeBack(1, Clean, logOf(since, 0, 50, int64(since.Epoch), since.End))
			c.require(t, 1, 1)
		})
	}
}

// No follower can copy past the damage, so none would ever join the ISR and take over.
func TestADamagedLoneLeaderGivesWayToAWholeReplica(t *testing.T) {
	c := comparingCluster(t)
	c.crash(2)
	c.crash(1)
	c.report(0, LogReport{Fault: Damaged})
	c.require(t, 0, 0)

	c.comeBack(1, Clean, nil)
	c.report(0, LogReport{Fault: Damaged})
	require.EqualValues(t, NoLeader, c.first().Leader)
	committed := Mark{Epoch: 4, End: 10}
	longer := logOf(committed, 4, 20)
	longer.Damaged = true
	c.report(0, LogReport{Copy: longer})

	short := *c
	short.report(1, LogReport{Copy: logOf(Mark{}, 4, 9)})
	assert.Equal(t, &Wait{For: []int32{2}}, short.Waiting(short.first()), "what it had committed still counts")

	c.report(1, LogReport{Copy: logOf(committed, 4, 12)})
	c.require(t, 1, 1)
	assert.Zero(t, c.first().Reset)
}
