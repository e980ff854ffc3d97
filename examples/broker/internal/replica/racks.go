package replica

import (
	"slices"

	"github.com/sluice/sluice/examples/broker/internal/cluster/metadata"
	"github.com/sluice/sluice/handlers/logs/recordapi"
)

func (m *Manager) inRack(id int32, rack string) bool {
	b, ok := m.image.Load().Broker(id)
	return ok && b.Rack == rack
}

// Nearest returns another broker that should serve a rack from an offset on, if there is one (KIP-392). A follower
// that is out of sync, or lacks the offset, names its leader, since an error does not send every client back.
func (p *Partition) Nearest(rack string, offset int64) (id int32, ok bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.lead != nil {
		return p.followerIn(rack, offset)
	}
	bounds := p.log.Bounds()
	serves := slices.Contains(p.state.ISR, p.m.opts.NodeID) && bounds.Start <= offset && offset <= bounds.End
	return p.state.Leader, !serves && p.state.Leader != noLeader
}

// followerIn finds the rack's in-sync follower that has the most of the log, unless the leader is there too.
// It needs mu.
func (p *Partition) followerIn(rack string, offset int64) (id int32, ok bool) {
	m := p.m
	// At the first level, a follower may be of a release that serves no consumers.
	if !m.opts.RackAware || m.image.Load().Level() < metadata.SecondLevel || m.inRack(m.opts.NodeID, rack) {
		return 0, false
	}
	furthest := offset - 1
	for _, candidate := range p.state.ISR {
		f := p.lead.followers[candidate]
		if f != nil && f.start <= offset && f.end > furthest && m.inRack(candidate, rack) {
			id, ok, furthest = candidate, true, f.end
		}
	}
	return id, ok
}

// Serving is Leading, but also succeeds if this broker is a follower in the rack. That does not depend
// on [Options.RackAware], which the leader may have been given first.
func (p *Partition) Serving(rack string, epoch int32) (Standing, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.lead != nil || p.state.Leader == noLeader || !p.m.inRack(p.m.opts.NodeID, rack) {
		return p.leading(epoch)
	}
	p.hasConsumers = true
	return p.standing(), recordapi.CheckEpoch(epoch, p.state.LeaderEpoch)
}
