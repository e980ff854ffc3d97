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

var errListenersUnknown = errors.New("nobody is let in until the node has the listeners' stored settings")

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
		next, err = current.Reload(static, n.install)
	}
	if err != nil {
		n.logger.Error("cannot reload; the old settings stay in force", "error", err)
		return
	}
	n.adopt(next)
	logWarnings(static, n.logger)
	logger := n.logger.With("listeners", n.boundListeners(n.config(next.Settings)))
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
	if stored.Equal(n.inForce.Load().Stored) && !n.listenersUnknown.Load() {
		if n.listenersUnsaved.Load() {
			n.saveListeners(stored)
		}
		return
	}
	n.reconfiguring.Lock()
	defer n.reconfiguring.Unlock()
	n.storedIn = image.Version
	wereUnknown := n.listenersUnknown.Swap(false)
	changed := !maps.Equal(stored.Listeners(), n.inForce.Load().Stored.Listeners())
	if changed || wereUnknown || n.listenersUnsaved.Load() {
		n.saveListeners(stored)
	}
	n.follow(stored)
}

// saveListeners logs only the first of a series of failures, since every image makes it try again.
func (n *node) saveListeners(stored tuning.Stored) {
	err := n.dir.SaveListeners(stored.Listeners())
	hadFailed := n.listenersUnsaved.Swap(err != nil)
	if err != nil && !hadFailed {
		n.logger.Error("cannot note the listeners' stored settings for the next start", "error", err)
	}
}

// recallListeners comes before the first connection is accepted. Otherwise, until it had metadata, the node
// would offer a certificate that has been replaced, and log in users who have been removed.
func (n *node) recallListeners() error {
	values, err := n.dir.Listeners()
	if err != nil {
		n.logger.Error("the data listeners take no handshake or login until the node has metadata", "error", err)
		n.listenersUnknown.Store(true)
		return n.install(n.inForce.Load())
	}
	if len(values) > 0 {
		n.follow(tuning.Stored{Own: values})
	}
	return nil
}

func (n *node) follow(stored tuning.Stored) {
	next, err := n.inForce.Load().Follow(stored, n.install)
	if err != nil {
		n.logger.Error("cannot apply the stored limits; the old ones stay in force", "error", err)
	}
	shown := maps.Clone(next.Applied)
	for name := range shown {
		if strings.HasSuffix(name, "sasl.jaas.config") { // the one dynamic setting that is a secret
			shown[name] = "[hidden]"
		}
	}
	n.logger.Info("applied the stored settings", "values", shown)
	n.adopt(next)
}

// reread reads the certificates and users again, but not the settings file.
func (n *node) reread() {
	n.reconfiguring.Lock()
	defer n.reconfiguring.Unlock()
	current := n.inForce.Load()
	next, err := current.Reload(current.Static, n.install)
	if err != nil {
		n.logger.Error("cannot read the listeners' files again; the old ones stay in force", "error", err)
		return
	}
	n.adopt(next)
}

func (n *node) install(f *tuning.InForce) error {
	cfg := n.config(f.Settings)
	replication := newPeers(f.Settings).replication
	cfg.Data.Listeners = f.Restrict(cfg.Data.Listeners, replication.listener, replication.principals)
	if n.listenersUnknown.Load() {
		tuning.Shut(cfg.Data.Listeners, errListenersUnknown)
	}
	if err := n.server.Reconfigure(cfg); !errors.Is(err, planes.ErrServerClosed) {
		return err
	}
	return nil
}

func (n *node) adopt(f *tuning.InForce) {
	for name, err := range f.Refused {
		n.logger.Error("a stored setting does not suit this node, and is ignored", "name", name, "error", err)
	}
	f.Host = &tuning.Host{ID: n.id, Admit: n.admitListeners, Reread: n.reread}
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
		Defaults: f.TopicDefaults, From: n.storedIn,
		CleanerBackoff: millis(s, cleanerBackoffName), ProducerExpiration: millis(s, producerExpiryName),
	}); err != nil {
		n.logger.Error("cannot apply the settings to the logs", "error", err)
	}
}
