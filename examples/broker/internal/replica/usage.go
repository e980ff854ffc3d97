package replica

import (
	"slices"

	"github.com/sluice/sluice/examples/broker/internal/balance/loadtag"
	"github.com/sluice/sluice/examples/broker/internal/storage/datadir"
)

// Volume describes the disk that holds the logs.
func (m *Manager) Volume() (datadir.Volume, error) { return m.opts.Dir.Volume() }

// Hosted returns the indexes, in order, of this broker's replicas of each topic that it has any of.
func (m *Manager) Hosted() map[string][]int32 {
	hosted := map[string][]int32{}
	for t := range m.held.Load().topics.Values() {
		if indexes := slices.Collect(t.indexes()); indexes != nil {
			hosted[t.Name] = indexes
		}
	}
	return hosted
}

// CountConsumed adds bytes that are being sent to a consumer to the partition's load.
func (p *Partition) CountConsumed(bytes int64) {
	p.consumed.Add(bytes)
	p.meter.consumedBytes.Add(bytes)
}

// Load returns the replica's traffic since it was opened.
func (p *Partition) Load() loadtag.Load {
	return loadtag.Load{Appended: p.log.Written(), Consumed: p.consumed.Load()}
}
