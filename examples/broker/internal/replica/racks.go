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

// Nearest returns the in-sync follower in a rack that has the most of the log, unless the leader is there
// too (KIP-392). The follower must hold the offset.
func (p *Partition) Nearest(rack string, offset int64) (id int32, ok bool) {
	m := p.m
	// At the first level, a follower may be of a release that would send the consumer straight back.
	if !m.opts.RackAware || m.image.Load().Level() < metadata.SecondLevel || m.inRack(m.opts.NodeID, rack) {
		return 0, false
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.lead == nil {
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

// Serving is Leading, but also succeeds if this broker is an in-sync follower in the rack. That does not depend
// on [Options.RackAware], which the leader may have been given first.
func (p *Partition) Serving(rack string, epoch int32) (Standing, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	self := p.m.opts.NodeID
	if p.lead != nil || p.state.Leader == noLeader || !slices.Contains(p.state.ISR, self) || !p.m.inRack(self, rack) {
		return p.leading(epoch)
	}
	p.hasConsumers = true
	return p.standing(), recordapi.CheckEpoch(epoch, p.state.LeaderEpoch)
}
