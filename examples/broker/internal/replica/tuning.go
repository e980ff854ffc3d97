package replica

import (
	"maps"
	"time"

	"github.com/sluice/sluice/handlers/logs/topicconfig"
)

// Tuning is those of the [Options] that can change while the broker runs.
type Tuning struct {
	Defaults                           topicconfig.Defaults
	CleanerBackoff, ProducerExpiration time.Duration
}

// Retune returns once every partition goes by the new values. Calls must not overlap.
func (m *Manager) Retune(next Tuning) error {
	now := m.tuning.Load()
	if maps.Equal(now.Defaults, next.Defaults) &&
		now.CleanerBackoff == next.CleanerBackoff && now.ProducerExpiration == next.ProducerExpiration {
		return nil
	}
	m.applyMu.Lock()
	defer m.applyMu.Unlock()
	m.tuning.Store(&next)
	var err error
	if image := m.held.Load().image; image != nil && m.ctx.Err() == nil {
		err = m.apply(image, nil)
	}
	m.cleanerRetuned.raise()
	m.expiryRetuned.raise()
	return err
}
