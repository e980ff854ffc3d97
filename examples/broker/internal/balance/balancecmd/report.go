package balancecmd

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/sluice/sluice/examples/broker/internal/balance/balancer"
)

// A column is something that replicas add up to on a broker.
type column struct {
	title  string
	format func(int64) string
	of     func(p *balancer.Partition, leads int64) int64
}

func count(n int64) string     { return strconv.FormatInt(n, 10) }
func perSecond(n int64) string { return size(n) + "/s" }

var columns = []column{
	{"REPLICAS", count, func(*balancer.Partition, int64) int64 { return 1 }},
	{"LEADERS", count, func(_ *balancer.Partition, leads int64) int64 { return leads }},
	{"DISK", size, func(p *balancer.Partition, _ int64) int64 { return p.Bytes }},
	{"WRITES", perSecond, func(p *balancer.Partition, _ int64) int64 { return p.WriteRate }},
	{"READS", perSecond, func(p *balancer.Partition, leads int64) int64 { return leads * p.ReadRate }},
}

// report shows each broker and each cost before and after the plan.
func report(w io.Writer, c *balancer.Cluster, plan *balancer.Plan) {
	table := tabwriter.NewWriter(w, 0, 0, 3, ' ', 0)
	defer table.Flush()
	reportBrokers(table, c, plan)
	fmt.Fprintln(table, "\nCOST\tMULTIPLIER\tBEFORE\tAFTER")
	for _, s := range plan.Scores {
		if s.Off {
			fmt.Fprintf(table, "%s\t%g\toff\toff\n", s.Name, s.Multiplier)
		} else {
			fmt.Fprintf(table, "%s\t%g\t%.4f\t%.4f\n", s.Name, s.Multiplier, s.Before, s.After)
		}
	}
	fmt.Fprintln(table)
	if plan.Pinned > 0 {
		fmt.Fprintf(table, "Partitions left alone, being offline, already moving or partly on a broker that is down: %d.\n", plan.Pinned)
	}
	if plan.CutShort {
		fmt.Fprintf(table, "The search met a limit after %d steps, so another run may find more.\n", plan.Steps)
	}
	bytes := size(plan.Bytes)
	if !slices.ContainsFunc(c.Partitions, func(p balancer.Partition) bool { return p.Bytes > 0 }) {
		bytes = "none known"
	}
	if len(plan.Changes) == 0 {
		fmt.Fprintln(table, "Nothing to move: the cluster is balanced, or no change found is worth its cost.")
	} else {
		fmt.Fprintf(table, "Partitions to change: %d. Replicas to copy: %d. Bytes to copy: %s.\n", len(plan.Changes), plan.Copies, bytes)
	}
}

func reportBrokers(table io.Writer, c *balancer.Cluster, plan *balancer.Plan) {
	rows := [][]string{{"BROKER", "RACK"}}
	for _, b := range c.Brokers {
		name := count(int64(b.ID))
		if b.Fenced {
			name += " (down)"
		}
		if b.Drain {
			name += " (drain)"
		}
		// Quoting keeps a rack's control characters off the terminal.
		rows = append(rows, []string{name, cmp.Or(strings.Trim(strconv.Quote(b.Rack), `"`), "-")})
	}
	targets := map[*balancer.Partition][]int32{}
	for _, change := range plan.Changes {
		targets[change.Partition] = change.Target
	}
	for _, col := range columns {
		before, after := col.sums(c, nil), col.sums(c, targets)
		if len(before) == 0 {
			continue
		}
		rows[0] = append(rows[0], col.title)
		for i, b := range c.Brokers {
			rows[i+1] = append(rows[i+1], col.format(before[b.ID])+" -> "+col.format(after[b.ID]))
		}
	}
	for _, row := range rows {
		fmt.Fprintln(table, strings.Join(row, "\t"))
	}
}

// sums leaves out the brokers that have nothing.
func (col column) sums(c *balancer.Cluster, targets map[*balancer.Partition][]int32) map[int32]int64 {
	sums := map[int32]int64{}
	for i := range c.Partitions {
		p, leads := &c.Partitions[i], int64(1)
		replicas, changed := targets[p]
		if !changed {
			replicas = p.Replicas
		}
		for _, id := range replicas {
			if n := col.of(p, leads); n > 0 {
				sums[id] += n
			}
			leads = 0
		}
	}
	return sums
}
