package metadata

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sluice/sluice/examples/broker/internal/reject"
)

// A cluster's feature level says which commands, snapshot fields and stored forms its nodes may use.
// It rises only once every node understands the next one, and never falls.
const (
	// FirstLevel is that of a cluster, or of a node, that does not name one.
	FirstLevel = 1
	// SecondLevel has every command and stored form that the first release lacks. It stores format 2.
	SecondLevel = 2
	// MaxLevel is the highest that this build understands.
	MaxLevel = SecondLevel
)

// Level returns the cluster's feature level.
func (m *Image) Level() int { return max(m.level, FirstLevel) }

// A LevelRaise moves the cluster to a higher feature level.
type LevelRaise struct {
	Level int
	// Brokers are the processes that were found to understand it. They must be all that are registered.
	Brokers []Upgraded
	// Gone are the exceptions: fenced brokers that are unregistered in the same step.
	Gone []BrokerRef `json:",omitempty"`
	// Era is as in an Activation.
	Era int64 `json:",omitempty"`
}

// Upgraded is what a broker would have registered, had the level allowed it.
type Upgraded struct {
	BrokerRef
	MinISR int
}

// level returns the feature level that a cluster needs for the command.
func (c *Command) level() int {
	if c.AlterAccounts != nil {
		return SecondLevel
	}
	if slices.ContainsFunc(c.Reassign, Reassignment.isLimited) || slices.ContainsFunc(c.AlterConfigs, isOfGroup) {
		return SecondLevel
	}
	if c.Arrive != nil || c.Unregister != nil || c.Report != nil || c.ChangeACLs != nil {
		return SecondLevel
	}
	return FirstLevel
}

// Allows refuses a command that some node of the cluster might not understand.
func (m *Image) Allows(c *Command) error {
	if needed := c.level(); needed > m.Level() {
		return reject.With(kerr.UnsupportedVersion, "the change needs feature level %d and the cluster is at %d", needed, m.Level())
	}
	return nil
}

// AllowsVoterChanges is Allows for a change of voters, which is in Raft's log and is no command.
func (m *Image) AllowsVoterChanges() error {
	if m.Level() < SecondLevel {
		return reject.With(kerr.UnsupportedVersion,
			"the voters can change from feature level %d on, and the cluster is at %d", SecondLevel, m.Level())
	}
	return nil
}

func (d *draft) raiseLevel(raise *LevelRaise) error {
	switch {
	case raise.Level <= d.Level():
		return nil // a retry
	case raise.Level > MaxLevel:
		return reject.With(kerr.InvalidUpdateVersion, "there is no feature level %d", raise.Level)
	}
	brokers := d.Brokers()
	for i, b := range brokers {
		if b.Fenced && slices.Contains(raise.Gone, b.Ref()) {
			brokers[i].Unregistered = true
			continue
		}
		found := slices.IndexFunc(raise.Brokers, func(u Upgraded) bool { return u.BrokerRef == b.Ref() })
		if found < 0 {
			return reject.With(kerr.StaleBrokerEpoch, "broker %d has registered since its level was checked", b.ID)
		}
		brokers[i].MinISR = raise.Brokers[found].MinISR
	}
	d.level = raise.Level
	d.beginEra(raise.Era)
	d.putBrokers(brokers...)
	d.agreeOnMinISR()
	d.settleAll()
	for t := range d.Topics() {
		for i, p := range t.Partitions {
			if len(p.ISR) < len(p.Replicas) { // one that is out may have missed an unclean election
				t = d.edit(t)
				t.Partitions[i].Reset = Reset{LeaderEpoch: p.LeaderEpoch, From: Mark{Epoch: NoEpoch}}
			}
		}
	}
	return nil
}
