package replica

import (
	"maps"
	"time"

	"github.com/sluice/sluice/examples/broker/internal/cluster/metadata"
	"github.com/sluice/sluice/handlers/logs/topicconfig"
)

// Tuning is those of the [Options] that can change while the broker runs.
type Tuning struct {
	Defaults                           topicconfig.Defaults
	CleanerBackoff, ProducerExpiration time.Duration

	// From is the version of the first image that these are meant for. An older one may lack the setting
	// that keeps a topic's records from the new defaults.
	From int64
}

// Retune returns once every partition goes by the new values, unless those wait for Apply to be given their image.
// Calls must not overlap.
func (m *Manager) Retune(next Tuning) error {
	last := m.wantedTuning.Load()
	if maps.Equal(last.Defaults, next.Defaults) &&
		last.CleanerBackoff == next.CleanerBackoff && last.ProducerExpiration == next.ProducerExpiration {
		return nil
	}
	m.applyMu.Lock()
	defer m.applyMu.Unlock()
	m.wantedTuning.Store(&next)
	if image := m.held.Load().image; image != nil && m.ctx.Err() == nil {
		return m.apply(image, nil)
	}
	return nil
}

// takeUpTuning reports whether the image brings new values. It needs applyMu.
func (m *Manager) takeUpTuning(image *metadata.Image) bool {
	wanted := m.wantedTuning.Load()
	return wanted.From <= image.Version && m.tuning.Swap(wanted) != wanted
}
