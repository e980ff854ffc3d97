package member

import (
	"context"
	"time"

	"github.com/sluice/sluice/examples/broker/internal/cluster/controller"
	"github.com/sluice/sluice/examples/broker/internal/cluster/metadata"
	"github.com/sluice/sluice/examples/broker/internal/cluster/quorum"
)

// changeTimeout is how long one voter is given to hear from the nodes concerned, and commit a change to them.
const changeTimeout = controller.MaxSessionWait + 2*commitTimeout

// Voters returns those that the node last heard of, or else those in its settings.
func (m *Member) Voters() []quorum.Voter { return m.finder.voters() }

// DescribeQuorum asks the controller who follows it.
func (ch *Channel) DescribeQuorum(ctx context.Context) (controller.QuorumState, error) {
	return call(ctx, ch, controller.DescribeQuorum, ch.member.options.SessionTimeout/2, &struct{}{})
}

// AddVoter returns once the node has a seat. It gets its vote when it has caught up.
func (m *Member) AddVoter(ctx context.Context, v quorum.Voter) error {
	_, err := call(ctx, m.changes, controller.AddVoter, changeTimeout, &v)
	return err
}

// RemoveVoter returns once the node has no seat.
func (m *Member) RemoveVoter(ctx context.Context, id int32) error {
	_, err := call(ctx, m.changes, controller.RemoveVoter, changeTimeout, &id)
	return err
}

// Unregister returns once this node has acted on a broker's being gone.
func (m *Member) Unregister(ctx context.Context, ref metadata.BrokerRef) error {
	_, err := call(ctx, m.changes, controller.Unregister, changeTimeout, &ref)
	if err == nil {
		_, err = m.changes.Sync(ctx)
	}
	return err
}

// A rosterKeeper follows the voters that come with the controller's updates.
type rosterKeeper struct {
	latest  *quorum.Roster
	joined  bool // the directory has its cluster's id
	stored  bool
	retryAt time.Time
}

func (k *rosterKeeper) checksum() uint32 {
	if k.latest == nil {
		return 0
	}
	return controller.ChecksumOf(*k.latest)
}

// keepRoster passes the voters on, and stores them once the directory has joined the cluster.
func (m *Member) keepRoster(k *rosterKeeper, update controller.Update) {
	o := &m.options
	m.finder.told(update.Controller)
	if update.Roster != nil {
		*k = rosterKeeper{latest: update.Roster, joined: k.joined}
		m.finder.learn(*k.latest)
	}
	isDue := k.latest != nil && !k.stored && time.Now().After(k.retryAt)
	if isDue && k.joined && o.Remember != nil && o.Network.Reached() >= metadata.SecondLevel {
		err := o.Remember(*k.latest)
		if k.stored = err == nil; !k.stored {
			k.retryAt = time.Now().Add(complaintInterval)
			o.Logger.Warn("cannot store the list of voters", "error", err)
		}
	}
	if update.Roster != nil && o.Local != nil {
		o.Local.Learn(*k.latest)
	}
}
