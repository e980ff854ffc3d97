package replica

// A Deletion is a rise of a log's start that its leader has begun.
type Deletion struct {
	Partition *Partition

	offset      int64
	leaderEpoch int32
}

// DeleteBefore deletes the records below a committed offset from every replica. It does not wait for the disk.
func (p *Partition) DeleteBefore(offset int64, leaderEpoch int32) (Deletion, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.checkLeader(leaderEpoch) != nil {
		return Deletion{}, errNotLeader
	}
	p.lead.wantedStart = max(p.lead.wantedStart, offset)
	p.request(&p.trim)
	return Deletion{Partition: p, offset: offset, leaderEpoch: p.state.LeaderEpoch}, nil
}

// raiseStart is the work of p.trim.
func (p *Partition) raiseStart() error {
	var start int64
	p.mu.Lock()
	if p.lead != nil {
		start = p.lead.wantedStart
	}
	p.mu.Unlock()
	defer p.m.Appended.Notify(p)
	return p.log.DeleteBefore(start)
}

// Done reports whether every replica that could be elected has stored the new start, and returns the
// lowest start among them. [Manager.Committed] is told when that may have changed.
func (d Deletion) Done() (done bool, lowWatermark int64, err error) {
	p := d.Partition
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.lead == nil || p.state.LeaderEpoch != d.leaderEpoch {
		return true, 0, errNotLeader
	}
	if lowWatermark = p.log.Bounds().Start; lowWatermark < d.offset {
		return p.trim.err != nil, lowWatermark, p.trim.err
	}
	for id, f := range p.lead.followers {
		if f.inSync || p.lead.joining(id) {
			lowWatermark = min(lowWatermark, f.start)
		}
	}
	return lowWatermark >= d.offset, lowWatermark, nil
}
