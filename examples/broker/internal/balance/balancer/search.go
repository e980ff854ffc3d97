package balancer

import (
	"cmp"
	"context"
	"math/rand/v2"
	"slices"
)

const (
	// epsilon keeps rounding from passing for a gain.
	epsilon = 1e-9

	// patience is how many misses in a row end a generator's turn.
	patience = 2000

	// maxMends is how many chains of leaders may follow one step.
	maxMends = 2

	// stepsPerCheck is how often the clock is read.
	stepsPerCheck = 256
)

// A search holds a Layout and its costs in step.
type search struct {
	l          *Layout
	terms      []liveTerm // heaviest first, for the early exit
	generators []Generator
	step       Step
	undoing    []action
	leaders    *liveTerm // nil if that cost is off
	mending    Step

	maxMoves, maxSteps, steps int
	cutShort                  bool
}

type liveTerm struct {
	Cost
	multiplier float64
	kept, next float64 // the values before and after the step being tried
	rest       float64 // the weighted cost of the later terms, before the step
}

// newSearch takes a cost for each of the options' terms, nil if it has no data.
func newSearch(l *Layout, o *Options, costs []Cost) *search {
	room := (maxMends + 1) * (len(l.Brokers) + 4) // for the longest chains of leaders
	s := &search{
		l: l, step: Step{Rand: rand.New(rand.NewPCG(o.Seed, 0)), actions: make([]action, 0, room)}, undoing: make([]action, 0, room),
		maxMoves: o.MaxMoves, maxSteps: int(min(float64(o.MaxSteps), float64(o.StepsPerReplica)*float64(len(l.broker)*len(l.Brokers)))),
	}
	for i, cost := range costs {
		if cost == nil || o.Terms[i].Multiplier == 0 {
			continue
		}
		s.terms = append(s.terms, liveTerm{Cost: cost, multiplier: o.Terms[i].Multiplier, next: cost.Value()})
		if g, ok := cost.(Generator); ok {
			s.generators = append(s.generators, g)
		}
	}
	for _, newGenerator := range o.Generators {
		s.generators = append(s.generators, newGenerator(l))
	}
	slices.SortStableFunc(s.terms, func(a, b liveTerm) int { return cmp.Compare(b.multiplier, a.multiplier) })
	for i := range s.terms {
		if _, ok := s.terms[i].Cost.(*leaderCount); ok {
			s.leaders, s.mending = &s.terms[i], Step{Rand: s.step.Rand, actions: make([]action, 0, room)}
		}
	}
	s.keep()
	return s
}

// run gives each generator a turn, round after round, until a round is not worth repeating.
func (s *search) run(ctx context.Context) {
	for again := true; again && !s.cutShort; {
		before := s.l.copies
		again = false
		for _, g := range s.generators {
			copies := s.l.copies
			// A generator with no cost of its own can polish almost for ever, so that counts only if it changes the copies.
			_, serves := g.(Cost)
			again = s.turn(ctx, g) && (serves || s.l.copies != copies) || again
		}
		s.takeBack()
		again = again || s.l.copies != before
	}
}

func (s *search) turn(ctx context.Context, g Generator) (gained bool) {
	for s.step.Misses = 0; s.step.Misses < patience && !s.cutShort; s.steps++ {
		s.step.actions = s.step.actions[:0]
		if s.cutShort = s.steps >= s.maxSteps || s.steps%stepsPerCheck == 0 && ctx.Err() != nil; s.cutShort || !g.Propose(&s.step) {
			break
		}
		if s.step.Misses++; s.try(epsilon, s.step.actions...) {
			s.step.Misses, gained = 0, true
		}
	}
	return gained
}

// try keeps the actions if they are legal and gain more than least, and otherwise undoes them.
func (s *search) try(least float64, actions ...action) bool {
	if len(actions) > 0 && s.do(actions) && s.l.copies <= s.maxMoves && (s.gains(least) || s.mend(least, actions[0])) {
		s.keep()
		return true
	}
	s.undo()
	return false
}

// mend rescues a step that would gain but for upsetting the leader counts, by evening them again
// through other partitions. It reports whether the whole then gains.
func (s *search) mend(least float64, first action) bool {
	if s.leaders == nil || s.leaders.Value() <= s.leaders.kept {
		return false
	}
	gain := 0.0
	for i := range s.terms {
		if t := &s.terms[i]; t != s.leaders {
			gain += t.multiplier * (t.kept - t.Value())
		}
	}
	if gain <= epsilon {
		return false
	}
	for i := 0; i < maxMends && s.leaders.Value() > s.leaders.kept; i++ {
		s.mending.actions = s.mending.actions[:0]
		if !s.leaders.Cost.(*leaderCount).chain(&s.mending, s.l.partition[first.replica]) || !s.do(s.mending.actions) {
			return false
		}
	}
	return s.gains(least)
}

// do stops at the first illegal action.
func (s *search) do(actions []action) bool {
	for _, a := range actions {
		if !s.l.allows(a) {
			return false
		}
		s.undoing = append(s.undoing, s.apply(a))
	}
	return true
}

func (s *search) apply(a action) (inverse action) {
	shift, inverse := s.l.apply(a)
	for i := range s.terms {
		s.terms[i].Update(shift)
	}
	return inverse
}

func (s *search) undo() {
	for _, a := range slices.Backward(s.undoing) {
		s.apply(a)
	}
	s.undoing = s.undoing[:0]
}

// gains sums each term's change, not its value, so that a heavy term cannot round a light one away.
// It stops early once the later terms could not make up the loss even by falling to 0.
func (s *search) gains(least float64) bool {
	gain := 0.0
	for i := range s.terms {
		t := &s.terms[i]
		t.next = t.Value()
		if gain += t.multiplier * (t.kept - t.next); gain+t.rest <= least {
			return false
		}
	}
	return gain > least
}

func (s *search) keep() {
	rest := 0.0
	for i := len(s.terms) - 1; i >= 0; i-- {
		t := &s.terms[i]
		t.kept, t.rest = t.next, rest
		rest += t.multiplier * t.kept
	}
	s.undoing = s.undoing[:0]
}
