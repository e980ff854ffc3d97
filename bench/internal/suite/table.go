package suite

import "slices"

// Table is a list of workloads, in the order in which they run.
type Table []workload

// Comparison is every row. Those with one Kafka node are together, so that one warm JVM serves
// them all. Crowd is the most connections that any row opens, and partitions the most in a cluster.
func Comparison(crowd, partitions int) Table {
	return slices.Concat(
		smallRequestRows(), brokerRows(), scaleRows(partitions), memoryRows(),
		lightRows(), featureRows(crowd), crowdRows(crowd), growthRows(crowd),
	)
}

// Quick is the rows that "bench" runs by default, without Kafka.
func Quick(crowd int) Table {
	var quick Table
	all := Comparison(crowd, 0).Without(kafka.name)
	for _, name := range []string{"single", "few", "paced", "many", "pipelined", "metrics", "tls", "large-64k", "control", "idle", "raw"} {
		quick = append(quick, all[slices.Index(all.Names(), name)])
	}
	return quick
}

// Without returns the table with one server left out.
func (t Table) Without(server string) Table {
	t = slices.Clone(t)
	for i, w := range t {
		t[i].contenders = slices.DeleteFunc(slices.Clone(w.contenders), func(c contender) bool { return c.name == server })
	}
	return t
}

// Names lists the workloads.
func (t Table) Names() []string {
	var names []string
	for _, w := range t {
		names = append(names, w.name)
	}
	return names
}

// Servers lists the servers that take part in any workload.
func (t Table) Servers() []string {
	var names []string
	for _, w := range t {
		for _, c := range w.contenders {
			if !slices.Contains(names, c.name) {
				names = append(names, c.name)
			}
		}
	}
	return names
}
