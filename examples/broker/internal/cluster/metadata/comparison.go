package metadata

import (
	"cmp"
	"slices"
)

// A Wait says why a partition has no leader.
type Wait struct {
	// For lists the replicas that may hold more than any that has been heard from.
	For []int32
	// Conflict is set if the logs have parted, and more than one side may hold committed records.
	Conflict bool
}

// A comparison is the copies of a partition that has no leader.
type comparison struct {
	partition Partition
	copies    []Copy  // of the replicas that are up, fullest first
	silent    []int32 // up, and yet to report
	absent    []int32 // down, or unable to open their logs
}

func (m *Image) compare(p Partition) comparison {
	c := comparison{partition: p}
	for _, id := range p.Replicas {
		reported, found := p.CopyOf(id)
		switch {
		case !m.active(id) || reported.Unreadable:
			c.absent = append(c.absent, id)
		case !found:
			c.silent = append(c.silent, id)
		default:
			c.copies = append(c.copies, reported)
		}
	}
	rank := func(id int32) standing { // among equal logs, the last leader's stays ahead
		if p.inSync(id) {
			return whole + 1
		}
		return p.standing(id)
	}
	slices.SortStableFunc(c.copies, func(a, b Copy) int {
		return cmp.Or(compareFullness(b, a), cmp.Compare(rank(b.Broker), rank(a.Broker)))
	})
	return c
}

// refuted reports whether another replica has committed records that this copy lacks, whatever its standing.
func (c comparison) refuted(candidate Copy) bool {
	return slices.ContainsFunc(c.copies, func(other Copy) bool { return !candidate.holds(other.Committed) })
}

// clean returns the copy that can lead without costing another its committed records, and whether it is
// known to hold them all. Otherwise it says what to wait for.
func (c comparison) clean() (winner Copy, isWhole bool, _ *Wait) {
	if c.silent != nil {
		return Copy{}, false, &Wait{For: c.silent}
	}
	sound := slices.DeleteFunc(slices.Clone(c.copies), c.refuted)
	standsAtLeast := func(least standing) func(Copy) bool {
		return func(one Copy) bool { return c.partition.standing(one.Broker) >= least }
	}
	isWhole = slices.ContainsFunc(sound, standsAtLeast(whole))
	switch {
	case !isWhole && c.absent != nil:
		return Copy{}, false, &Wait{For: c.absent}
	case len(sound) == 0:
		return Copy{}, false, &Wait{Conflict: true}
	}
	// What a damaged log has beyond a whole one was never committed.
	intact := slices.DeleteFunc(slices.Clone(sound), func(one Copy) bool { return one.Damaged })
	if slices.ContainsFunc(intact, standsAtLeast(whole)) {
		sound = intact
	}
	// An unproven log's later epoch may be one that was abandoned, so it wins only by holding all of the other's.
	winner = c.extended(sound[max(slices.IndexFunc(sound, standsAtLeast(doubtful)), 0)], sound)
	rival := func(other Copy) bool { return compareFullness(other, winner) > 0 && !winner.holds(other.tip()) }
	if !isWhole && slices.ContainsFunc(sound, rival) {
		return Copy{}, false, &Wait{Conflict: true}
	}
	return winner, isWhole, nil
}

// extended returns the fullest of the copies that continue base, or base itself.
func (c comparison) extended(base Copy, copies []Copy) Copy {
	for _, other := range copies {
		// A log that retention has emptied has no epochs to show where it came from.
		untraceable := len(other.Epochs) == 0 && c.partition.standing(other.Broker) == unproven
		if other.extends(base) && !untraceable {
			base = other
		}
	}
	return base
}

// compared gives a partition that has no leader one, if the copies allow it.
func (m *Image) compared(p Partition, unclean bool) Partition {
	c := m.compare(p)
	winner, isWhole, wait := c.clean()
	if wait != nil {
		if !unclean || c.silent != nil || c.copies == nil {
			return p
		}
		winner = c.extended(c.copies[0], c.copies)
	}
	for _, other := range c.copies {
		if c.refuted(other) {
			p = p.demoted(other.Broker, unproven)
		}
	}
	p.Unheard = nil
	if !isWhole {
		p.ISR, p.Eligible, p.Doubtful = nil, nil, nil
		p.Reset = Reset{LeaderEpoch: p.LeaderEpoch + 1, From: winner.tip()}
	} else if m.anyKilled(c.copies) {
		p.Unheard = filter(c.absent, func(id int32) bool { return p.standing(id) > unproven && !m.active(id) })
	}
	p.Leader, p.Copies = winner.Broker, nil
	return p.withISR([]int32{winner.Broker})
}

// anyKilled reports whether a comparison rests on the word of a process's successor. Nothing on its
// disk says where its log ended, so it cannot be sure that nobody has cut it since.
func (m *Image) anyKilled(copies []Copy) bool {
	return slices.ContainsFunc(copies, func(c Copy) bool { return m.brokers[c.Broker].Killed })
}

// Waiting says why a partition has no leader, or returns nil if it has one.
func (m *Image) Waiting(p Partition) *Wait {
	switch {
	case p.Leader != NoLeader:
		return nil
	case !p.ComparesCopies():
		return &Wait{For: p.ISR}
	}
	_, _, wait := m.compare(p).clean()
	return wait
}

// A NamedWait is a partition that has no leader.
type NamedWait struct {
	Topic     string
	Partition int32
	Wait
}

// Waits returns every partition that has no leader, in order of name.
func (m *Image) Waits() (waits []NamedWait) {
	for t := range m.UnsettledTopics() {
		for i, p := range t.Partitions {
			if wait := m.Waiting(p); wait != nil {
				waits = append(waits, NamedWait{Topic: t.Name, Partition: int32(i), Wait: *wait})
			}
		}
	}
	slices.SortFunc(waits, func(a, b NamedWait) int {
		return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Partition, b.Partition))
	})
	return waits
}

// OwedReports counts, for each broker that is up, the partitions that have another replica's report and wait for its own.
func (m *Image) OwedReports() map[int32]int {
	owed := map[int32]int{}
	for t := range m.UnsettledTopics() {
		for _, p := range t.Partitions {
			if p.Leader != NoLeader || !p.ComparesCopies() {
				continue
			}
			if c := m.compare(p); c.copies != nil {
				for _, id := range c.silent {
					owed[id]++
				}
			}
		}
	}
	return owed
}
