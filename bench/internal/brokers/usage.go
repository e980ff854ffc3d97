package brokers

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"github.com/sluice/sluice/bench/internal/usage"
)

// Usage sums the CPU time and resident memory of all the nodes. It needs Linux's /proc.
func (c *Cluster) Usage() (total usage.Snapshot, err error) {
	stats, err := c.stats()
	for _, stat := range stats {
		total.CPU += exactCPU(stat)
		total.ResidentBytes += int64(stat.ResidentMemory())
	}
	return total, err
}

// ProcessCPU returns the CPU time of each of the cluster's processes, by its id.
func (c *Cluster) ProcessCPU() (map[int]time.Duration, error) {
	stats, err := c.stats()
	times := map[int]time.Duration{}
	for _, stat := range stats {
		times[stat.PID] = exactCPU(stat)
	}
	return times, err
}

// Compiling returns the CPU time that the JVMs have spent on just-in-time compilation, and in all.
func (c *Cluster) Compiling() (compiling, total time.Duration, err error) {
	stats, err := c.stats()
	for _, stat := range stats {
		total += cpu(stat)
		threads, _ := procfs.AllThreads(stat.PID) // none, if it has just gone
		for _, thread := range threads {
			if stat, err := thread.Stat(); err == nil && strings.Contains(stat.Comm, "CompilerThre") {
				compiling += cpu(stat)
			}
		}
	}
	return compiling, total, err
}

func (c *Cluster) stats() (stats []procfs.ProcStat, err error) {
	all, err := procfs.AllProcs()
	if err != nil {
		return nil, fmt.Errorf("measuring a broker needs Linux's /proc: %w", err)
	}
	for _, proc := range all {
		stat, err := proc.Stat()
		if err == nil && slices.ContainsFunc(c.processes, func(p *process) bool { return p.pid == stat.PGRP }) {
			stats = append(stats, stat)
		}
	}
	if len(stats) < c.nodes {
		return nil, fmt.Errorf("a node of %s has exited", c.kind)
	}
	return stats, nil
}

func cpu(stat procfs.ProcStat) time.Duration {
	return time.Duration(stat.CPUTime() * float64(time.Second))
}

// exactCPU reads a process's CPU clock, which counts nanoseconds where /proc counts ticks of 10 ms.
func exactCPU(stat procfs.ProcStat) time.Duration {
	const schedulerClock = 2 // the id is built as clock_getcpuclockid(3) builds it
	var t unix.Timespec
	if unix.ClockGettime(int32(^stat.PID<<3|schedulerClock), &t) != nil {
		return cpu(stat) // it has just gone
	}
	return time.Duration(t.Nano())
}
