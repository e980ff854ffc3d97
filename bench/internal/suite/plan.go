package suite

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"
)

// Options selects what to run, and for how long.
type Options struct {
	Workloads  []string // names or patterns; empty is all
	Servers    []string // names or patterns; empty is all
	Rounds     int
	Duration   time.Duration // measured time of one turn
	WarmUp     time.Duration // the longest that one node of a JVM is warmed
	DataDir    string        // for the brokers' files; empty is the system's temporary directory
	ProfileDir string        // if set, gets a CPU profile of every turn
}

// Plan is a checked selection of workloads and servers.
type Plan struct {
	opts      Options
	workloads []workload
}

// NewPlan checks opts and works out which turns they call for.
func NewPlan(table Table, opts Options) (*Plan, error) {
	switch {
	case opts.Rounds <= 0 || opts.Duration < time.Millisecond:
		return nil, errors.New("the rounds must be above zero, and the duration at least 1ms")
	case opts.Rounds > 1000 || opts.Duration > time.Hour || opts.WarmUp < 0 || opts.WarmUp > time.Hour:
		return nil, errors.New("the rounds may be up to 1,000, and the duration and the warm-up from 0 to 1h")
	}
	if err := checkNames("workload", opts.Workloads, table.Names()); err != nil {
		return nil, err
	}
	if err := checkNames("server", opts.Servers, table.Servers()); err != nil {
		return nil, err
	}
	plan := &Plan{opts: opts}
	for _, w := range table {
		w.contenders = slices.DeleteFunc(slices.Clone(w.contenders), func(c contender) bool {
			return !selected(opts.Servers, c.name)
		})
		if selected(opts.Workloads, w.name) && len(w.contenders) > 0 {
			plan.workloads = append(plan.workloads, w)
		}
	}
	if len(plan.workloads) == 0 {
		return nil, errors.New("none of the chosen servers takes part in the chosen workloads")
	}
	return plan, nil
}

// Turns is the number of turns that Run will measure.
func (p *Plan) Turns() int {
	turns := 0
	for _, w := range p.workloads {
		turns += p.rounds(w) * len(w.contenders)
	}
	return turns
}

func (p *Plan) rounds(w workload) int {
	if w.maxRounds > 0 {
		return min(p.opts.Rounds, w.maxRounds)
	}
	return p.opts.Rounds
}

func checkNames(what string, chosen, known []string) error {
	for _, name := range chosen {
		if !slices.ContainsFunc(known, func(k string) bool { return selected([]string{name}, k) }) {
			return fmt.Errorf("unknown %s %q: choose from %s", what, name, strings.Join(known, ", "))
		}
	}
	return nil
}

func selected(chosen []string, name string) bool {
	return len(chosen) == 0 || slices.ContainsFunc(chosen, func(pattern string) bool {
		matched, _ := path.Match(pattern, name) // a malformed pattern matches nothing, which checkNames reports
		return matched
	})
}
