package metadata

import (
	"math"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sluice/sluice/examples/broker/internal/reject"
	"github.com/sluice/sluice/handlers/acl"
)

// A Command is one entry in the controller's log. Exactly one field is set.
type Command struct {
	Activate   *Activation `json:",omitempty"`
	RaiseLevel *LevelRaise `json:",omitempty"`

	Register    *Broker     `json:",omitempty"`
	Arrive      *Arrival    `json:",omitempty"`
	Readvertise *Broker     `json:",omitempty"` // new addresses for the same ID and Epoch
	Unfence     *BrokerRef  `json:",omitempty"`
	Fence       []BrokerRef `json:",omitempty"`
	ShutDown    *BrokerRef  `json:",omitempty"`
	Unregister  *BrokerRef  `json:",omitempty"`

	Report              *Reports     `json:",omitempty"`
	AlterISR            *ISRProposal `json:",omitempty"`
	AllocateProducerIDs *BrokerRef   `json:",omitempty"`

	CreateTopics  []NewTopic      `json:",omitempty"`
	DeleteTopics  [][16]byte      `json:",omitempty"`
	AddPartitions []NewPartitions `json:",omitempty"`
	AlterConfigs  []ConfigChange  `json:",omitempty"`
	Elect         []Election      `json:",omitempty"`
	Reassign      []Reassignment  `json:",omitempty"`
	ChangeACLs    *acl.Change     `json:",omitempty"`

	AlterAccounts []AccountChange `json:",omitempty"`
}

// ChangesMembership reports whether only the controller itself may issue the command.
func (c *Command) ChangesMembership() bool {
	return c.Activate != nil || c.RaiseLevel != nil || c.Register != nil || c.Arrive != nil ||
		c.Readvertise != nil || c.Unfence != nil || c.Fence != nil || c.ShutDown != nil || c.Unregister != nil
}

// An Activation is the first command of each new controller.
type Activation struct {
	// ClusterID counts only the first time.
	ClusterID string
	// UncleanByDefault applies to topics that do not set unclean.leader.election.enable.
	UncleanByDefault bool
	// Era is a random number for the changes that follow. The first feature level ignores it.
	Era int64 `json:",omitempty"`
}

// A BrokerRef names one registration, so that a late command cannot act on its successor.
type BrokerRef struct {
	ID    int32
	Epoch int64
}

// A Result is what a command did.
type Result struct {
	// Version is that of the first Image to show the change.
	Version int64
	// Refused is set if the command as a whole did nothing.
	Refused Refusal `json:",omitzero"`
	// Items has an entry for each topic of a topic command, and each partition of an election or reassignment.
	Items []Refusal `json:",omitempty"`

	ISRs            []ISRResult `json:",omitempty"`
	FirstProducerID int64       `json:",omitempty"`
}

// A Refusal is a Kafka error in a form that can travel between nodes. The zero value is success.
type Refusal struct {
	Code   int16  `json:",omitempty"`
	Reason string `json:",omitempty"`
}

// RefusalOf converts an error, which may be nil.
func RefusalOf(err error) Refusal {
	if err == nil {
		return Refusal{}
	}
	if r := reject.From(err); r != nil {
		return Refusal{Code: r.Code.Code, Reason: r.Reason}
	}
	return Refusal{Code: kerr.UnknownServerError.Code, Reason: err.Error()}
}

// Err is the inverse of RefusalOf.
func (r Refusal) Err() error {
	if r.Code == 0 {
		return nil
	}
	return &reject.Error{Code: kerr.TypedErrorForCode(r.Code), Reason: r.Reason}
}

const (
	// ProducerIDBlock is how many ids one AllocateProducerIDs hands out.
	ProducerIDBlock = 1000
	maxProducerID   = math.MaxInt64 / 2
)

// Apply returns the Image that follows from a command. It checks everything that the command
// assumes, since the cluster may have changed after it was proposed.
func (m *Image) Apply(version int64, c *Command) (*Image, Result) {
	d := newDraft(m)
	d.Version = version
	result := Result{Version: version}
	err := m.Allows(c)
	switch {
	case err != nil:
	case c.Activate != nil:
		d.activate(c.Activate)
	case c.RaiseLevel != nil:
		err = d.raiseLevel(c.RaiseLevel)
	case c.Register != nil:
		err = d.register(*c.Register)
	case c.Arrive != nil:
		err = d.arrive(c.Arrive)
	case c.Report != nil:
		err = d.report(c.Report)
	case c.Readvertise != nil:
		err = d.readvertise(c.Readvertise)
	case c.Unfence != nil:
		err = d.unfence(*c.Unfence)
	case c.Fence != nil:
		d.fence(c.Fence)
	case c.ShutDown != nil:
		err = d.shutDown(*c.ShutDown)
	case c.Unregister != nil:
		err = d.unregister(*c.Unregister)
	case c.AlterISR != nil:
		result.ISRs, err = d.alterISRs(c.AlterISR)
	case c.AllocateProducerIDs != nil:
		if _, err = d.Registration(*c.AllocateProducerIDs); err == nil {
			result.FirstProducerID = d.nextProducerID
			d.nextProducerID += ProducerIDBlock
		}
	case c.CreateTopics != nil:
		result.Items = each(c.CreateTopics, d.createTopic)
	case c.DeleteTopics != nil:
		result.Items = each(c.DeleteTopics, d.deleteTopic)
	case c.AddPartitions != nil:
		result.Items = each(c.AddPartitions, d.addPartitions)
	case c.AlterConfigs != nil:
		result.Items = each(c.AlterConfigs, d.alterConfigs)
	case c.AlterAccounts != nil:
		result.Items = d.alterAccounts(c.AlterAccounts)
	case c.Reassign != nil:
		result.Items = each(c.Reassign, d.reassign)
	case c.ChangeACLs != nil:
		err = d.changeACLs(*c.ChangeACLs)
	case c.Elect != nil:
		for _, e := range c.Elect {
			result.Items = append(result.Items, each(e.Partitions, func(index int32) error { return d.elect(e.TopicID, index, e.Unclean) })...)
		}
	default:
		err = reject.With(kerr.InvalidRequest, "the command is empty")
	}
	if err == nil && d.Level() >= SecondLevel && c.Activate == nil && c.Fence == nil {
		d.changes++
	}
	result.Refused = RefusalOf(err)
	return d.finish(), result
}

func each[T any](items []T, apply func(T) error) []Refusal {
	refusals := make([]Refusal, len(items))
	for i, item := range items {
		refusals[i] = RefusalOf(apply(item))
	}
	return refusals
}

func (d *draft) activate(a *Activation) {
	d.beginEra(a.Era)
	if d.ClusterID == "" {
		d.ClusterID = a.ClusterID
	}
	if d.uncleanByDefault != a.UncleanByDefault {
		d.uncleanByDefault = a.UncleanByDefault
		d.settleAll()
	}
}
