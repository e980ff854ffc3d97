package quorum

import (
	"fmt"
	"slices"
	"time"

	"github.com/hashicorp/raft"
)

// waryTimeouts is for how many election timeouts a voter that has just started holds out for the fullest log.
const waryTimeouts = 10

// A standing is what a voter tells the others about itself.
type standing struct {
	Term       uint64
	Last       position
	Seats      seats  `json:",omitempty"`
	Generation uint64 `json:",omitempty"`
	Leads      bool   `json:",omitempty"`
	Unsure     bool   `json:",omitempty"`
	Joined     bool   `json:",omitempty"`
}

// isBlank reports whether the log holds only the list of voters.
func (s standing) isBlank() bool { return s.Last.Index <= 1 }

// An answer is another voter's latest standing.
type answer struct {
	standing
	from  Voter
	asked time.Time
	// silent means that it has been asked again since, in vain.
	silent bool
	// rough means that it is of a release that gives only a bound on Last.Term.
	rough bool
}

// recall decides what a voter may do, given that its disk can be emptied, damaged or put back to an
// earlier day. Raft assumes that this never happens. It does no IO.
//
// A voter that may have forgotten something is unsure, and takes no part until it has heard from the
// others. Whatever it once helped to decide is then in one of their logs, and whoever it once voted
// for is in that term or a later one. So it votes only in later terms, and only for a log that is
// as full as any of theirs. Once its own is that full, it is sure again.
type recall struct {
	memory
	circle
	options *Options
	known   Roster
	began   time.Time
	answers map[int32]answer

	floor *position // that a candidate must have reached, once an unsure voter has heard enough
	led   bool      // it has followed a leader, or been one, since it began
}

// wasSeenAt takes another voter's word for how far this one had come. It reports whether that made it unsure.
func (r *recall) wasSeenAt(seen position, own standing) bool {
	if !progress(own.Term, own.Last).before(seen) || !r.Lost.before(seen) {
		return false
	}
	r.Lost = seen
	if r.Unsure {
		return false
	}
	r.Unsure = true
	return true
}

// joinGeneration follows the news of a forced recovery. Only a voter with nothing from before it can go on.
func (r *recall) joinGeneration(generation uint64, own standing) {
	r.Generation, r.Unsure, r.floor, r.Superseded = generation, true, nil, !own.isBlank()
	clear(r.answers)
}

// isWaitingForASeat reports whether the node has nothing to learn until it is added.
func (r *recall) isWaitingForASeat() bool { return r.standby && r.floor != nil }

// mayTakePart reports whether the voter may answer Raft's requests at all.
func (r *recall) mayTakePart() bool { return !r.Unsure || r.floor != nil }

// isWary is for an old copy that nothing has given away: a fuller log that is to be had wins.
func (r *recall) isWary(now time.Time) bool {
	return !r.led && now.Sub(r.began) < waryTimeouts*r.options.ElectionTimeout
}

// mayElect reports whether the voter may support a candidate, which can be itself.
func (r *recall) mayElect(now time.Time, candidate raft.ServerID, last position) bool {
	if r.Unsure {
		return r.floor != nil && !last.before(*r.floor)
	}
	for id, a := range r.answers {
		isRival := serverID(id) != candidate && slices.Contains(r.others, id)
		if r.isWary(now) && isRival && !a.silent && !a.rough && !a.Unsure && last.before(a.Last) {
			return false
		}
	}
	return true
}

// review moves an unsure voter on as far as its answers allow, and returns what it still waits for.
func (r *recall) review(now time.Time, own standing) (waitsFor string) {
	if !r.Unsure {
		return ""
	}
	var term uint64
	var fullest position
	for _, a := range r.answers {
		term, fullest = max(term, a.Term), later(fullest, a.Last)
	}
	waitsFor = r.obstacle(now, own, term, fullest)
	switch {
	case waitsFor != "" && r.floor == nil:
		return waitsFor
	case r.floor == nil:
		r.Barred, r.floor = max(r.Barred, r.Lost.Term, term), &fullest
	case waitsFor == "" && fullest.before(*r.floor): // those entries were overruled, or have gone from every disk
		r.floor = &fullest
	}
	if own.Last.before(*r.floor) {
		if r.standby {
			return ""
		}
		return fmt.Sprintf("a controller to send it the log up to entry %d", r.floor.Index)
	}
	r.Unsure, r.floor = false, nil
	return ""
}

// obstacle says why the answers so far are not enough, if they are not.
func (r *recall) obstacle(now time.Time, own standing, term uint64, fullest position) string {
	switch {
	case r.Superseded:
		return "a restart, which sets aside its log, since another voter has recovered the quorum without it"
	case r.misfit != nil:
		return fmt.Sprintf("a restart with an empty directory and the voters %v, which founded the cluster", r.misfit)
	}
	unheard := slices.DeleteFunc(slices.Clone(r.others), func(id int32) bool {
		_, heard := r.answers[id]
		return heard
	})
	if own.isBlank() && fullest.Index <= 1 {
		return r.obstacleToFounding(now, own, unheard)
	}
	if len(unheard) == 0 || r.heardFromLeader(term) {
		return ""
	}
	return fmt.Sprintf("the voters %v to answer, since they may hold what it has forgotten", unheard)
}

func (r *recall) majority() int { return (len(r.others)+1)/2 + 1 }

// heardFromLeader lets four or more voters do without some. Those heard must overlap every majority,
// and must have been asked after the end of any election that may hold a forgotten vote. An outsider
// has no vote to forget, and needs only a majority's word that it is one.
func (r *recall) heardFromLeader(term uint64) bool {
	witnesses, leader := 0, false
	for _, id := range r.others {
		a, heard := r.answers[id]
		if heard && !a.Unsure && (r.outsider || a.asked.Sub(r.began) > r.options.voteTimeout(maxPace)) {
			witnesses++
			leader = leader || a.Leads && a.Term == term
		}
	}
	if r.outsider {
		return leader && witnesses > r.size/2
	}
	return leader && witnesses > len(r.others)+1-r.majority()
}

func (r *recall) obstacleToFounding(now time.Time, own standing, unheard []int32) string {
	joined := own.Joined
	for _, a := range r.answers {
		joined = joined || a.Joined
	}
	switch {
	case !r.options.mayFound():
		return "a voter that has the cluster's metadata"
	case r.options.NeverFound:
		return "a voter that has the cluster's metadata, since founding a new cluster is forbidden"
	case joined:
		return "a voter that has the cluster's metadata, since a data directory here already belongs to a cluster"
	case len(unheard) == 0:
		return ""
	case now.Sub(r.began) >= r.options.FoundingWait && len(r.others)-len(unheard)+1 >= r.majority():
		return ""
	}
	return fmt.Sprintf("the voters %v to answer, or for %v and a majority, before it founds a new cluster",
		unheard, r.options.FoundingWait)
}
