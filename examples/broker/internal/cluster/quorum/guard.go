package quorum

import (
	"context"
	"maps"
	"path/filepath"
	"reflect"
	"sync"
	"time"

	"github.com/hashicorp/raft"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sluice/sluice/examples/broker/internal/reject"
)

const complaintInterval = 5 * time.Second

var errUnsure = reject.With(kerr.CoordinatorLoadInProgress,
	"this voter may have forgotten its votes, and has yet to hear from the others")

// A guard stands between Raft and the network, and applies the voter's recall.
type guard struct {
	options *Options

	mu sync.Mutex
	recall
	unasked    map[int32]bool // every start waits a moment for each other voter's first answer
	changed    chan struct{}  // closed and replaced when a held request may be able to go on
	complained time.Time

	saveSoon chan struct{}
	saved    memory // belongs to keepSaved, once that runs
}

// newGuard returns one that allows everything if there is no disk.
func newGuard(o *Options) *guard {
	g := &guard{
		options: o, unasked: map[int32]bool{}, changed: make(chan struct{}), saveSoon: make(chan struct{}, 1),
		recall: recall{options: o, known: o.Known, answers: map[int32]answer{}},
	}
	g.Seen = map[raft.ServerID]position{}
	return g
}

// load comes before the voter's other files are touched.
func (g *guard) load() error {
	stored, doubt, err := loadMemory(g.options.Dir)
	if err != nil {
		return err
	}
	g.saved = stored
	maps.Copy(g.Seen, stored.Seen)
	stored.Seen = g.Seen
	g.memory = stored
	if doubt != "" {
		g.sayUnsure(doubt)
		g.Unsure = true // if this is not saved, the next start finds the same reason
	}
	if !g.Superseded {
		return nil
	}
	if err := setAside(*g.options); err != nil {
		return err
	}
	g.Superseded = false
	return g.save()
}

func (g *guard) sayUnsure(why string) {
	if !g.options.isAlone() || g.others != nil {
		g.options.Logger.Warn("this voter may have forgotten its votes, and will learn from the others", "because", why)
	}
}

// forget makes the voter unsure, on the disk, before Raft has started. An empty reason is not logged.
func (g *guard) forget(why string) error {
	if g.options.InMemory || g.options.isAlone() {
		return nil
	}
	if why != "" {
		g.sayUnsure(why)
	}
	g.Unsure = true
	if g.saved.Unsure {
		return nil
	}
	return g.save()
}

// begin follows the recovery of the voter's files.
func (g *guard) begin(term uint64, own standing) {
	g.redraw(own)
	if g.others == nil && own.Seats.areOnly(g.options.NodeID) {
		// There is nobody to learn from, unless this is only the start of a log that it was being sent.
		g.Unsure = g.saved.Unsure && !g.options.isAlone()
	}
	for _, id := range g.others {
		if !g.options.InMemory {
			g.unasked[id] = true
		}
	}
	g.Born = birthOf(filepath.Join(g.options.Dir, storeName))
	g.Barred = max(g.Barred, term) // a copy may have been taken between the term and the vote
	g.began = time.Now()
	g.complained = g.began.Add(g.options.ElectionTimeout - complaintInterval)
	g.urgeSave()
}

func (g *guard) save() error {
	g.mu.Lock()
	current := g.memory
	current.Seen = maps.Clone(g.Seen)
	g.mu.Unlock()
	if reflect.DeepEqual(current, g.saved) {
		return nil
	}
	if err := current.save(g.options.Dir); err != nil {
		return err
	}
	g.saved = current
	return nil
}

func (g *guard) urgeSave() {
	select {
	case g.saveSoon <- struct{}{}:
	default:
	}
}

// keepSaved ignores failures, as on a full disk. What is on the disk is then the more cautious, or
// lacks only what the others would tell the voter again.
func (g *guard) keepSaved(ctx context.Context) {
	ticks := time.Tick(2 * g.options.ElectionTimeout)
	for ctx.Err() == nil {
		select {
		case <-ticks:
		case <-g.saveSoon:
		case <-ctx.Done():
		}
		_ = g.save()
	}
}

func (g *guard) announce() {
	close(g.changed)
	g.changed = make(chan struct{})
}

// admit holds a request, for less time than its sender waits, until the voter may take part. It
// returns the last term in which the voter must not vote.
func (g *guard) admit(ctx context.Context) (barred uint64, err error) {
	var timeout <-chan time.Time
	for {
		g.mu.Lock()
		open, barred, changed := len(g.unasked) == 0 && g.mayTakePart(), g.Barred, g.changed
		g.mu.Unlock()
		if open {
			return barred, nil
		}
		if timeout == nil {
			timeout = time.After(g.options.ElectionTimeout * 3 / 4)
		}
		select {
		case <-changed:
		case <-timeout:
			return 0, errUnsure
		case <-ctx.Done():
			return 0, context.Cause(ctx)
		}
	}
}

// supports reports whether the voter may help to elect a candidate whose log ends at last.
func (g *guard) supports(candidate raft.ServerID, last position) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.mayElect(time.Now(), candidate, last)
}

// saw notes another voter's progress.
func (g *guard) saw(id raft.ServerID, reached position) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.Seen[id] = later(g.Seen[id], reached)
}

func (g *guard) followed() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.led = true
}

func (g *guard) isUnsure() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.Unsure
}

// complete adds what the guard knows to what Raft does.
func (g *guard) complete(own standing) standing {
	g.mu.Lock()
	defer g.mu.Unlock()
	own.Unsure, own.Generation, own.Joined = g.Unsure, g.Generation, g.options.Joined || g.known.Voters != nil
	return own
}

func (g *guard) learn(r Roster) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.known = r
}

func (g *guard) roster() Roster {
	g.mu.Lock()
	defer g.mu.Unlock()
	return Roster{Voters: g.known.Over(g.options.Voters), Changed: g.known.Changed}
}

func (g *guard) contacts(own standing) []Voter {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.redraw(own)
}

// reportTo returns what the voter has to tell another.
func (g *guard) reportTo(id raft.ServerID, own standing) *report {
	g.mu.Lock()
	defer g.mu.Unlock()
	return &report{Standing: own, Seen: g.Seen[id]}
}

// takeReport is given the voter's own standing as of after the report came.
func (g *guard) takeReport(from raft.ServerID, r *report, own standing) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.options.InMemory || r.Standing.Generation < g.Generation {
		return
	}
	if r.Standing.Generation > g.Generation {
		g.joinGeneration(r.Standing.Generation, own)
		g.urgeSave()
	}
	g.Seen[from] = later(g.Seen[from], progress(r.Standing.Term, r.Standing.Last))
	if g.wasSeenAt(r.Seen, own) {
		g.sayUnsure("voter " + string(from) + " has seen it further on")
		g.urgeSave()
	}
}

// takeAnswer is given nil if there was none. It reports whether the voter needs the next one soon.
func (g *guard) takeAnswer(from Voter, a *answer, own standing) (eager bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	defer g.announce()
	delete(g.unasked, from.ID)
	if a != nil && (a.Generation >= g.Generation || a.isBlank()) {
		a.from = from
		g.answers[from.ID] = *a
	} else if last, heard := g.answers[from.ID]; heard && last.from == from {
		last.silent = true
		g.answers[from.ID] = last
	}
	g.redraw(own)
	now, wasUnsure := time.Now(), g.Unsure
	g.led = g.led || own.Leads
	waitsFor := g.review(now, own)
	if wasUnsure && !g.Unsure {
		g.urgeSave()
		if !own.isBlank() {
			g.options.Logger.Info("this voter has caught up, and votes again", "from_term", g.Barred+1)
		}
	}
	if waitsFor != "" && now.Sub(g.complained) >= complaintInterval {
		g.complained = now
		g.options.Logger.Warn("this voter is waiting", "for", waitsFor)
	}
	return !g.Superseded && !g.isWaitingForASeat() && (g.Unsure || g.isWary(now))
}

// stopWaitingForFirstAnswers keeps a silent voter from delaying an election.
func (g *guard) stopWaitingForFirstAnswers() {
	g.mu.Lock()
	defer g.mu.Unlock()
	clear(g.unasked)
	g.announce()
}
