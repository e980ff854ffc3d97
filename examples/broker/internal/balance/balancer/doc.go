// Package balancer plans where a cluster's replicas and leaders should be. It does no IO, and the same cluster,
// options and seed give the same plan unless time runs out.
//
// # Rules
//
// Whatever the costs, no broker gets two replicas of a partition, a fenced broker gets nothing, and no partition's
// spread over racks gets worse unless a drain is allowed to make it so. A leader here is a partition's first replica.
//
// # Costs
//
// Each [Cost] lies between 0 and 1, and the planner lowers the sum of each cost times its multiplier. Most costs
// are a skew: the root of the brokers' summed squared distances from the mean, scaled so that the best spread is 0
// and everything on one broker is 1. Brokers are taken to be equal in capacity, and one that is fenced or being
// drained is left out.
//
// Apart from a drain, a plan is made only if some cost needs balance, and is kept only if it helps such a cost by
// its [Term.MinGain] or until it needs none. A count needs balance unless it is the floor or ceiling of the mean.
// A size or a rate needs it if a broker is further from the mean than both [Options.Slop] and the measure's noise.
//
// # Search
//
// The method is that of HBase's stochastic load balancer. A [Generator] proposes a random change, each cost is
// updated for the brokers involved, and the change is undone unless the sum has fallen. Generators take turns, in
// rounds that go on while they help. After each round, every move and change of leader whose undoing does not raise
// the sum is taken back. Nothing worse is ever accepted, so the result can be a local minimum.
//
// To add a cost or a generator, append to [Options.Terms] or [Options.Generators].
package balancer
