package quorum

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/hashicorp/raft"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sluice/sluice/examples/broker/internal/reject"
)

// A DirectoryOf returns the directory of a node that could vote and has just been heard from, or "".
type DirectoryOf func(id int32) string

// Add gives a node a seat without a vote, or moves its seat to a new address or disk. Tend gives it
// the vote once it has caught up. Like every change here, it is for the leader and safe to repeat.
func (q *Quorum) Add(v Voter, directoryOf DirectoryOf) error {
	q.changing.Lock()
	defer q.changing.Unlock()
	return q.add(v, directoryOf)
}

func (q *Quorum) add(v Voter, directoryOf DirectoryOf) error {
	all := q.transport.seats()
	old, seated := all.find(v.ID)
	switch {
	case CheckVoter(v) != nil || v.Directory == "":
		return reject.With(kerr.InvalidRequest, "a voter needs an id, a directory id, and a host and port")
	case old.Voter == v:
		return nil
	case !seated && len(all) == maxVoters:
		return reject.With(kerr.InvalidRequest, "there are already %d voters, which is the limit", maxVoters)
	}
	t, findings := q.transport, q.canvass(append(all.voters(), v))
	isSelf := v.ID == t.options.NodeID && v.Directory == t.options.Network.Directory
	if isSelf { // it can be elected from a new address, at which nobody looks for it
		was := t.locate(old.Voter)
		found := t.options.probe(t.ctx, []Voter{was, v})
		findings[old.Voter], findings[v] = found[was], found[v]
	}
	switch found := findings[v]; {
	case seated && !old.Learner && findings[old.Voter].err == nil:
		return reject.With(kerr.DuplicateVoter, "node %d is already a voter, and still answers at its address", v.ID)
	case found.err != nil:
		return reject.With(kerr.RequestTimedOut, "node %d cannot be reached at %s: %v", v.ID, v.Addr, found.err)
	case !found.isBlank() && found.Generation < t.standing().Generation:
		return reject.With(kerr.InvalidRequest, "node %d has a log from before the quorum's recovery; restart it", v.ID)
	}
	if err := q.storeAddresses(directoryOf); err != nil {
		return err
	}
	if seated && !old.Learner && !isSelf && old.Directory != v.Directory { // so that no forgotten vote is counted on
		if err := checkMajority(without(all.voters(), v.ID), findings); err != nil {
			return err
		}
		if err := q.settle(q.DemoteVoter(serverID(v.ID), 0, q.changeTimeout())); err != nil {
			return err
		}
	}
	return q.place(v)
}

// Remove takes a node's seat away. The leader is not removed: it hands over, and the caller asks its successor.
func (q *Quorum) Remove(id int32, directoryOf DirectoryOf) error {
	q.changing.Lock()
	defer q.changing.Unlock()
	all := q.transport.seats()
	old, seated := all.find(id)
	if !seated {
		return nil
	}
	if !old.Learner {
		rest := without(all.voters(), id)
		if len(rest) == 0 {
			return reject.With(kerr.InvalidRequest, "node %d is the last voter", id)
		}
		if err := checkMajority(rest, q.canvass(rest)); err != nil {
			return err
		}
	}
	if id == q.transport.options.NodeID {
		return reject.With(kerr.NotController, "%v", cmp.Or(q.HandOver(), raft.ErrNotLeader))
	}
	if err := q.storeAddresses(directoryOf); err != nil {
		return err
	}
	return q.settle(q.RemoveServer(serverID(id), 0, q.changeTimeout()))
}

// HandOver makes another voter the leader: the one that answered last, among those that hold the most.
func (q *Quorum) HandOver() error {
	t := q.transport
	others := slices.DeleteFunc(q.Progress(), func(p Progress) bool { return p.Learner || p.ID == t.options.NodeID })
	if len(others) == 0 {
		return nil
	}
	heir := slices.MaxFunc(others, func(a, b Progress) int {
		return cmp.Or(cmp.Compare(a.End, b.End), a.Heard.Compare(b.Heard))
	})
	s, _ := t.seats().find(heir.ID)
	return q.await(q.LeadershipTransferToServer(serverID(s.ID), addressOf(s.Voter)))
}

// Tend finishes what this leader or an earlier one began. It gives the vote to learners that have
// caught up, and a new seat to a voter that has come back with another disk.
func (q *Quorum) Tend(directoryOf DirectoryOf) (err error) {
	q.changing.Lock()
	defer q.changing.Unlock()
	if !q.transport.seats().haveChanged() {
		return nil
	}
	q.transport.regroup()
	err = q.storeAddresses(directoryOf)
	for _, p := range q.Progress() {
		v := Voter{ID: p.ID, Addr: p.Addr, Directory: cmp.Or(directoryOf(p.ID), p.Directory)}
		isKeepingUp := p.End > 0 && p.Lag <= maxBatch && time.Since(p.Heard) < q.transport.options.ElectionTimeout
		switch {
		case v.Directory != p.Directory && !isKeepingUp:
			err = errors.Join(err, q.add(v, directoryOf))
		case p.Learner && isKeepingUp:
			err = errors.Join(err, q.promote(Voter{ID: p.ID, Addr: p.Addr, Directory: p.Directory}))
		}
	}
	return err
}

func (q *Quorum) promote(v Voter) error {
	voters := append(q.transport.seats().voters(), v)
	findings := q.canvass(voters)
	if !findings[v].canVote() { // it is still learning what it may have forgotten
		return findings[v].err
	}
	if err := checkMajority(voters, findings); err != nil {
		return err
	}
	return q.settle(q.AddVoter(serverID(v.ID), addressOf(v), 0, q.changeTimeout()))
}

// storeAddresses completes the seats in the log, so that nodes that were never told of a founder can find it.
func (q *Quorum) storeAddresses(directoryOf DirectoryOf) error {
	t := q.transport
	all := t.seats()
	for _, s := range all {
		v := t.locate(s.Voter)
		v.Directory = cmp.Or(v.Directory, directoryOf(v.ID))
		if v.ID == t.options.NodeID {
			v.Directory = t.options.Network.Directory
			if all.areOnly(v.ID) {
				v.Addr = cmp.Or(t.ownAddr(), v.Addr)
			}
		}
		if v.Addr == "" || CheckVoter(v) != nil {
			return reject.With(kerr.InvalidRequest, "voter %d has no usable address: %.300q", v.ID, v.Addr)
		}
		if v == s.Voter {
			continue
		}
		if err := q.place(v); err != nil {
			return err
		}
	}
	return nil
}

// place makes a learner's seat. To a seat that exists it changes only the address.
func (q *Quorum) place(v Voter) error {
	return q.settle(q.AddNonvoter(serverID(v.ID), addressOf(v), 0, q.changeTimeout()))
}

func (q *Quorum) changeTimeout() time.Duration { return q.transport.writeTimeout(0) }

// lostLead is every way in which a valid change can fail, but for a write of its entry.
var lostLead = []error{
	raft.ErrNotLeader, raft.ErrLeadershipLost, raft.ErrLeadershipTransferInProgress, raft.ErrEnqueueTimeout,
	raft.ErrRaftShutdown,
}

// settle waits for a change to be committed.
func (q *Quorum) settle(change raft.Future) error {
	err := q.await(change)
	if err != nil && !slices.Contains(lostLead, err) { // Raft now goes by a configuration that is in no log
		q.transport.stop()
		q.Shutdown()
		q.transport.options.Fail(fmt.Errorf("cannot store a change of voters, and must be restarted: %w", err))
	}
	q.transport.regroup()
	if err != nil {
		return reject.With(kerr.NotController, "%v", err)
	}
	return nil
}

// await ends when the voter is closed, since Raft never answers what is still in its queues when it shuts down.
func (q *Quorum) await(future raft.Future) error {
	done := make(chan error, 1)
	go func() { done <- future.Error() }()
	select {
	case err := <-done:
		return err
	case <-q.transport.ctx.Done():
		return raft.ErrRaftShutdown
	}
}

// canvass is probe for seats, this voter's among them.
func (q *Quorum) canvass(voters []Voter) map[Voter]finding {
	t := q.transport
	var others []Voter
	for _, v := range without(voters, t.options.NodeID) {
		others = append(others, t.locate(v))
	}
	located, findings := t.options.probe(t.ctx, others), map[Voter]finding{}
	for _, v := range voters {
		findings[v] = located[t.locate(v)] // its own is empty, and so can vote
	}
	return findings
}

// checkMajority refuses a set of voters that could not elect a leader now.
func checkMajority(voters []Voter, findings map[Voter]finding) error {
	var unable []int32
	for _, v := range voters {
		if !findings[v].canVote() {
			unable = append(unable, v.ID)
		}
	}
	if len(voters)-len(unable) <= len(voters)/2 {
		return reject.With(kerr.InvalidRequest,
			"the change would leave no majority, since the voters %v are down or catching up; start or remove those first",
			unable)
	}
	return nil
}

func without(voters []Voter, id int32) []Voter {
	return slices.DeleteFunc(slices.Clone(voters), func(v Voter) bool { return v.ID == id })
}
