package member

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/sluice/sluice/examples/broker/internal/cluster/quorum"
)

const (
	// unknownID is that of a seed, which is only an address.
	unknownID = -1

	maxReferred = 32
)

// finder shares between channels where the controller may be, and which voter last answered as it.
type finder struct {
	options *Options

	mu        sync.Mutex
	roster    quorum.Roster
	isCurrent bool           // the roster is from the controller, and not from the disk
	referred  []quorum.Voter // by voters that are not the controller
	last      *quorum.Voter
	foundAt   time.Time
	toldID    int32 // by the controller, with its last update
	attempts  []*attempt
}

type attempt struct {
	voter  quorum.Voter
	cancel context.CancelFunc
}

func (f *finder) voters() []quorum.Voter {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.roster.Over(f.options.Voters)
}

// candidates returns everywhere to try, the likeliest first.
func (f *finder) candidates() (found []quorum.Voter) {
	f.mu.Lock()
	defer f.mu.Unlock()
	o := f.options
	if o.Local != nil {
		found = append(found, quorum.Voter{ID: o.NodeID})
	}
	for _, v := range slices.Concat(f.roster.Over(o.Voters), f.referred) {
		if v.ID != o.NodeID && !slices.Contains(found, v) {
			found = append(found, v)
		}
	}
	seeds := slices.Clone(o.Voters)
	for _, addr := range o.Seeds {
		seeds = append(seeds, quorum.Voter{ID: unknownID, Addr: addr})
	}
	for _, seed := range seeds {
		// A seed names no directory. A node that has found its cluster does not take another at a voter's address.
		isTaken := func(v quorum.Voter) bool { return v.Addr == seed.Addr && (f.isCurrent || v.Directory == "") }
		if seed.ID != o.NodeID && seed.Addr != "" && !slices.ContainsFunc(found, isTaken) {
			found = append(found, seed)
		}
	}
	if f.last == nil {
		return found
	}
	at := max(slices.Index(found, *f.last), 0)
	return slices.Concat(found[at:], found[:at])
}

// refer notes where a voter says that the controller may be. The node keeps its own way to a founder.
func (f *finder) refer(voters []quorum.Voter) {
	f.mu.Lock()
	defer f.mu.Unlock()
	known := f.roster.Over(f.options.Voters)
	for _, v := range voters {
		isKnown := func(k quorum.Voter) bool { return k == v || k.ID == v.ID && v.Directory == "" }
		if v.Addr != "" && !slices.ContainsFunc(known, isKnown) && !slices.Contains(f.referred, v) {
			f.referred = append(f.referred[max(len(f.referred)+1-maxReferred, 0):], v)
		}
	}
}

func (f *finder) learn(roster quorum.Roster) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.roster, f.isCurrent, f.referred = roster, true, nil
}

func (f *finder) told(id int32) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.toldID = id
}

func (f *finder) controllerID() int32 {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.last == nil || f.last.ID == unknownID {
		return f.toldID
	}
	return f.last.ID
}

func (f *finder) attempt(
	ctx context.Context, voter quorum.Voter, timeout time.Duration,
) (_ context.Context, done func()) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	a := &attempt{voter, cancel}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.attempts = append(f.attempts, a)
	return ctx, func() {
		cancel()
		f.mu.Lock()
		defer f.mu.Unlock()
		f.attempts = slices.DeleteFunc(f.attempts, func(other *attempt) bool { return other == a })
	}
}

// found also ends the attempts that are waiting on another voter, which may be frozen.
func (f *finder) found(voter quorum.Voter) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.last, f.foundAt = &voter, time.Now()
	for _, a := range f.attempts {
		if a.voter.Addr != voter.Addr {
			a.cancel()
		}
	}
}
