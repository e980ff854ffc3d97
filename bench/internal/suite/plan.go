package suite

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

// Options selects what to run, and for how long.
type Options struct {
	Workloads       []string // names; empty is all
	Servers         []string // names; empty is all
	Rounds          int
	Duration        time.Duration // measured time of one turn
	IdleConnections int
	ProfileDir      string // if set, gets a CPU profile of every turn
}

// Plan is a checked selection of workloads and servers.
type Plan struct {
	opts      Options
	workloads []workload
}

// WorkloadNames lists the workloads in the order in which they run.
func WorkloadNames() []string {
	var names []string
	for _, w := range workloads(0) {
		names = append(names, w.name)
	}
	return names
}

// ServerNames lists the servers that take part in any workload.
func ServerNames() []string {
	var names []string
	for _, w := range workloads(0) {
		for _, c := range w.contenders {
			if !slices.Contains(names, c.name) {
				names = append(names, c.name)
			}
		}
	}
	return names
}

// NewPlan checks opts and works out which turns they call for.
func NewPlan(opts Options) (*Plan, error) {
	if opts.Rounds <= 0 || opts.Duration <= 0 || opts.IdleConnections <= 0 {
		return nil, errors.New("the rounds, the duration and the idle connections must all be above zero")
	}
	if err := checkNames("workload", opts.Workloads, WorkloadNames()); err != nil {
		return nil, err
	}
	if err := checkNames("server", opts.Servers, ServerNames()); err != nil {
		return nil, err
	}
	plan := &Plan{opts: opts}
	for _, w := range workloads(opts.IdleConnections) {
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

// Turns is the number of times that Run will start a server.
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
		if !slices.Contains(known, name) {
			return fmt.Errorf("unknown %s %q: choose from %s", what, name, strings.Join(known, ", "))
		}
	}
	return nil
}

func selected(chosen []string, name string) bool {
	return len(chosen) == 0 || slices.Contains(chosen, name)
}
