package balancer

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A Cost scores one aspect of a Layout.
type Cost interface {
	// Update follows each change to the Layout, and each undoing of one. It must not allocate.
	Update(Shift)
	// Value is from 0, the best, to 1.
	Value() float64
	// NeedsBalance reports whether this cost alone is a reason to plan.
	NeedsBalance() bool
}

// A Generator proposes changes. A Cost that is also a Generator has a turn in each round.
type Generator interface {
	// Propose fills in a step, or returns false to end its turn. It must not allocate.
	Propose(*Step) bool
}

// A Term is one cost in the weighted sum.
type Term struct {
	Name       string
	Multiplier float64
	// New works out the cost of a Layout, or returns nil if the cluster has no data for it.
	New func(*Layout) Cost
	// MinGain is the share by which the cost must fall, if it still needs balance afterwards, to justify a plan.
	MinGain float64
}

// Options steers the planner. Start from [Defaults].
type Options struct {
	Terms []Term
	// Generators have their turns after those of the costs.
	Generators []func(*Layout) Generator
	Seed       uint64

	// Slop is how far a broker's bytes and rates may be from the mean, as a share of it.
	Slop float64
	// AllowRackSharing lets a drain, and nothing else, leave a partition on fewer racks.
	AllowRackSharing bool

	// The search takes at most MaxSteps, and at most StepsPerReplica for each replica and broker.
	MaxSteps, StepsPerReplica int
	MaxTime                   time.Duration
	// MaxMoves is the most replicas that a plan may copy.
	MaxMoves int
}

const maxMultiplier = 1e15

// Defaults returns the shipped options. One replica among 1,000 brokers changes a skew about 30
// times less than it changes the cost of moves, so the multipliers that rank goals are far apart.
func Defaults() Options {
	const loadGain = 0.05
	return Options{
		Terms: []Term{
			{Name: "racks", Multiplier: 1e12, New: newRackSharing},
			{Name: "replicas", Multiplier: 1e6, New: newReplicaCount},
			{Name: "leaders", Multiplier: 2e4, New: newLeaderCount},
			{Name: "disk", Multiplier: 500, New: diskBytes.newCost, MinGain: loadGain},
			{Name: "fullest", Multiplier: 1e8, New: newFullest, MinGain: loadGain},
			{Name: "writes", Multiplier: 200, New: writeRate.newCost, MinGain: loadGain},
			{Name: "reads", Multiplier: 200, New: readRate.newCost, MinGain: loadGain},
			{Name: "recent", Multiplier: 100, New: recentBytes.newCost, MinGain: loadGain},
			{Name: "moves", Multiplier: 10, New: newMoves},
			{Name: "locality", Multiplier: 2, New: newLocality},
			{Name: "topics", Multiplier: 3, New: newTopicSkew, MinGain: loadGain},
		},
		Generators: []func(*Layout) Generator{newRepicker, newRandomChanges},
		Seed:       1, Slop: 0.1,
		MaxSteps: 10_000_000, StepsPerReplica: 800, MaxTime: 30 * time.Second, MaxMoves: MaxReplicas,
	}
}

// SetMultipliers reads a list such as "disk=1000,topics=0".
func (o *Options) SetMultipliers(list string) error {
	o.Terms = slices.Clone(o.Terms)
	for item := range strings.SplitSeq(list, ",") {
		name, text, _ := strings.Cut(item, "=")
		if name = strings.TrimSpace(name); name == "" && text == "" {
			continue
		}
		i := slices.IndexFunc(o.Terms, func(t Term) bool { return t.Name == name })
		if i < 0 {
			var names []string
			for _, t := range o.Terms {
				names = append(names, t.Name)
			}
			return fmt.Errorf("names no cost in %.64q; the costs are %s", item, strings.Join(names, ", "))
		}
		multiplier, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
		if inRange := multiplier >= 0 && multiplier <= maxMultiplier; err != nil || !inRange {
			return fmt.Errorf("needs %s=N with N from 0 to %g, not %.64q", name, maxMultiplier, item)
		}
		o.Terms[i].Multiplier = multiplier
	}
	return nil
}
