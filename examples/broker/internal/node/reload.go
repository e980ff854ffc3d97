package node

import (
	"errors"
	"maps"
	"strings"

	"github.com/sluice/sluice/examples/broker/internal/cluster/metadata"
	"github.com/sluice/sluice/examples/broker/internal/replica"
	"github.com/sluice/sluice/examples/broker/internal/tuning"
	"github.com/sluice/sluice/planes"
)

// reload reads the file again. The values that are stored in the metadata go on beating it.
func (n *node) reload() {
	n.reconfiguring.Lock()
	defer n.reconfiguring.Unlock()
	current := n.inForce.Load()
	static, needRestart, err := current.Static.Reload()
	if err == nil {
		err = checkTogether(static)
	}
	var next *tuning.InForce
	if err == nil {
		next = tuning.Resolve(static, current.Stored)
		err = n.server.Reconfigure(n.config(next.Settings))
	}
	if err != nil {
		n.logger.Error("cannot reload; the old settings stay in force", "error", err)
		return
	}
	n.adopt(next)
	logWarnings(static, n.logger)
	logger := n.logger.With("listeners", n.boundListeners(n.config(static)))
	if len(needRestart) > 0 {
		logger.Warn("reloaded", "need_restart", strings.Join(needRestart, ","))
		return
	}
	logger.Info("reloaded")
}

// retune acts on the settings that an image stores. It comes before the logs see that image, so after a
// restart no record is deleted by a retention that has been overridden.
func (n *node) retune(image *metadata.Image) {
	stored := tuning.StoredFor(n.id, image)
	if stored.Equal(n.inForce.Load().Stored) {
		return
	}
	n.reconfiguring.Lock()
	defer n.reconfiguring.Unlock()
	current := n.inForce.Load()
	next := tuning.Resolve(current.Static, stored)
	if !maps.Equal(next.Applied, current.Applied) {
		if err := n.server.Reconfigure(n.config(next.Settings)); err != nil && !errors.Is(err, planes.ErrServerClosed) {
			n.logger.Error("cannot apply the stored limits; the old ones stay in force", "error", err)
		}
		n.logger.Info("applied the stored settings", "values", next.Applied) // no dynamic setting is a secret
	}
	n.adopt(next)
}

func (n *node) adopt(f *tuning.InForce) {
	for name, err := range f.Refused {
		n.logger.Error("a stored setting does not suit this node, and is ignored", "name", name, "error", err)
	}
	s := f.Settings
	peers := newPeers(s)
	peers.replication.proofFor = n.proofFor
	n.peers.Store(peers)
	n.quotas.spare(n.peers.Load().replication)
	n.settings.Store(s)
	n.inForce.Store(f)
	if n.replicas == nil {
		return
	}
	if err := n.replicas.Retune(replica.Tuning{
		Defaults:       f.TopicDefaults,
		CleanerBackoff: millis(s, cleanerBackoffName), ProducerExpiration: millis(s, producerExpiryName),
	}); err != nil {
		n.logger.Error("cannot apply the settings to the logs", "error", err)
	}
}
