package controller

import (
	"context"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"golang.org/x/time/rate"

	"github.com/sluice/sluice/examples/broker/internal/cluster/quorum"
	"github.com/sluice/sluice/examples/broker/internal/reject"
)

// The voters are looked over at the first interval, and at the second while one is catching up.
const tendInterval, learnerInterval = time.Second, 50 * time.Millisecond

// Learn tells the voter what its node has heard from the controller.
func (c *Controller) Learn(r quorum.Roster) { c.quorum.Learn(r) }

// IsAlone reports whether this is its cluster's only voter.
func (c *Controller) IsAlone() bool { return c.quorum.IsAlone() }

// A QuorumState is the controller's view of who follows it.
type QuorumState struct {
	Leader          int32
	Term, Committed uint64
	// Seats are the voters and those on their way to a vote. Observers follow only the metadata.
	Seats, Observers []quorum.Progress
	// LevelWaitsFor lists the nodes that hold the feature level back.
	LevelWaitsFor []int32
}

func (c *Controller) describeQuorum(ctx context.Context, live *sessions, _ *struct{}) (QuorumState, error) {
	if _, err := c.latest(ctx, live, nil); err != nil {
		return QuorumState{}, err
	}
	state := QuorumState{
		Leader: c.options.NodeID, Term: c.quorum.CurrentTerm(), Committed: c.quorum.CommitIndex(), Seats: c.Progress(),
	}
	if state.Seats == nil {
		return QuorumState{}, errNotController
	}
	_, state.LevelWaitsFor = c.levelRaise(live)
	image, roster := c.log.image(), c.quorum.Roster()
	for _, heard := range live.roll.heardSince(time.Now().Add(-observerRetention)) {
		i := slices.IndexFunc(state.Seats, func(p quorum.Progress) bool { return p.ID == heard.ID })
		if i >= 0 {
			if state.Seats[i].Directory == "" {
				state.Seats[i].Directory = heard.Directory
			}
			continue
		}
		p := quorum.Progress{ID: heard.ID, Directory: heard.Directory, End: uint64(max(heard.version, 0)), Heard: heard.at}
		if heard.version >= image.Version { // what follows the last command is not sent to observers
			p.End, p.CaughtUp = state.Committed, heard.at
		}
		state.Observers = append(state.Observers, p)
	}
	if len(roster.Voters) == 1 { // a lone voter's address is not in its settings
		i := slices.IndexFunc(state.Seats, func(p quorum.Progress) bool { return p.ID == roster.Voters[0].ID })
		state.Seats[max(i, 0)].Addr = roster.Voters[0].Addr
	}
	return state, nil
}

// addVoter takes only a node that follows this controller. One that leads a cluster of its own never does,
// even if it was given the same cluster id.
func (c *Controller) addVoter(ctx context.Context, live *sessions, v *quorum.Voter) (none struct{}, _ error) {
	if err := c.log.image().AllowsVoterChanges(); err != nil {
		return none, err
	}
	directoryOf := c.directories(live)
	if !c.awaitSession(ctx, func() bool { return v.Directory != "" && directoryOf(v.ID) == v.Directory }) {
		return none, reject.With(kerr.RequestTimedOut, "no node with the id %d and the directory %.32s follows this "+
			"controller; start it first, with the controller's role", v.ID, v.Directory)
	}
	err := c.quorum.Add(*v, directoryOf)
	select {
	case live.tendSoon <- struct{}{}:
	default:
	}
	return none, err
}

func (c *Controller) removeVoter(_ context.Context, live *sessions, id *int32) (none struct{}, _ error) {
	if err := c.log.image().AllowsVoterChanges(); err != nil {
		return none, err
	}
	return none, c.quorum.Remove(*id, c.directories(live))
}

func (c *Controller) directories(live *sessions) quorum.DirectoryOf {
	return func(id int32) string {
		if heard := live.roll.of(id); heard.CanVote && heard.at.After(c.recently()) {
			return heard.Directory
		}
		return ""
	}
}

// awaitSession gives a node the time that it may take to be heard from, or to be missed.
func (c *Controller) awaitSession(ctx context.Context, isSo func() bool) bool {
	ctx, cancel := context.WithTimeout(ctx, min(c.options.SessionTimeout*3/2, MaxSessionWait))
	defer cancel()
	for !isSo() {
		select {
		case <-time.After(learnerInterval):
		case <-ctx.Done():
			return false
		}
	}
	return true
}

// keepVoters lasts for a term.
func (c *Controller) keepVoters(ctx context.Context, live *sessions) {
	complaints := rate.Sometimes{Interval: reminderInterval}
	for last := c.quorum.Roster(); ; {
		interval := tendInterval
		if slices.ContainsFunc(c.Progress(), func(p quorum.Progress) bool { return p.Learner }) {
			interval = learnerInterval
		}
		select {
		case <-time.After(interval):
		case <-live.tendSoon:
		case <-ctx.Done():
			return
		}
		if err := c.quorum.Tend(c.directories(live)); err != nil && ctx.Err() == nil {
			complaints.Do(func() { c.logger.Warn("cannot finish a change of voters", "error", err) })
		}
		if now := c.quorum.Roster(); now.Changed && !now.Equal(last) {
			c.logger.Info("the voters have changed", "voters", now.Voters)
			last = now
		}
	}
}
