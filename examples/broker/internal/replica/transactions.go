package replica

import (
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sluice/sluice/examples/broker/internal/cluster/metadata"
	"github.com/sluice/sluice/examples/broker/internal/reject"
	"github.com/sluice/sluice/handlers/logs/recordapi"
)

// Coordinators retry on this code, as they must if this broker has only yet to hear of the level.
var errNoTransactions = reject.With(kerr.NotEnoughReplicas,
	"transactions need feature level %d, which every broker must support", metadata.SecondLevel)

func (m *Manager) hasTransactions() bool { return m.image.Load().Level() >= metadata.SecondLevel }

// AppendMarker ends a transaction in the leader's log. The write is done once the whole ISR holds it.
func (p *Partition) AppendMarker(m recordapi.Marker) (Write, error) {
	if !p.m.hasTransactions() {
		return Write{}, errNoTransactions
	}
	p.writeMu.Lock()
	defer p.writeMu.Unlock()
	epoch, err := p.admit(true)
	if err != nil {
		return Write{}, err
	}
	offset, err := p.log.AppendMarker(m, epoch)
	if err != nil {
		return Write{}, err
	}
	return p.wrote(Write{BaseOffset: offset, end: offset + 1, leaderEpoch: epoch, awaitsISR: true}), nil
}

// OpenTransactions returns how many the replica has, and since when it has known of the oldest.
func (p *Partition) OpenTransactions() (count int, oldest time.Time) {
	if p.broken != nil {
		return 0, time.Time{}
	}
	return p.log.OpenTransactions()
}
