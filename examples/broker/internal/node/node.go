package node

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/sluice/sluice/examples/broker/internal/api/txnstore"
	"github.com/sluice/sluice/examples/broker/internal/cluster/controller"
	"github.com/sluice/sluice/examples/broker/internal/cluster/member"
	"github.com/sluice/sluice/examples/broker/internal/cluster/metadata"
	"github.com/sluice/sluice/examples/broker/internal/replica"
	"github.com/sluice/sluice/examples/broker/internal/storage/datadir"
	"github.com/sluice/sluice/examples/broker/internal/tuning"
	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/handlers/groups"
	"github.com/sluice/sluice/planes"
	"github.com/sluice/sluice/planes/settings"
)

// handOverTimeout covers a change of controller, and is all that is lost when there is none to hand over to.
const handOverTimeout = 3 * time.Second

// A node is one process of a cluster: a broker, a voter or both.
type node struct {
	id     int32
	logger *slog.Logger
	leads  leads

	// These change together, under reconfiguring, which is also held to reconfigure the server.
	reconfiguring sync.Mutex
	inForce       atomic.Pointer[tuning.InForce]
	settings      atomic.Pointer[settings.Settings] // those of inForce
	peers         atomic.Pointer[peers]
	quotas        storedQuotas
	storedIn      int64 // the version of the image that inForce has its stored values from

	ignoresACLs      atomic.Bool // the cluster has some, and this node no authorizer
	listenersUnknown atomic.Bool // the copy of their stored settings is damaged, and no image has come yet
	listenersUnsaved atomic.Bool // that copy could not be brought up to date

	dir      *datadir.Dir
	voter    *controller.Controller // nil on a node that is only a broker
	member   *member.Member
	replicas *replica.Manager    // nil on a node that is only a controller
	groups   *groups.Coordinator // likewise

	transactions *txnstore.Router // likewise

	data, control *handlers.Mux
	server        *planes.Server
	controlBound  atomic.Pointer[net.TCPAddr]
}

// openNode opens the data directory and binds the listeners.
func openNode(s *settings.Settings, found leads, logger *slog.Logger) (_ *node, err error) {
	n := &node{id: number(s, nodeIDName), logger: logger, leads: found}
	n.adopt(tuning.Resolve(s, tuning.Stored{}))
	if n.dir, err = datadir.Open(s.Get(logDirsName), n.id); err != nil {
		return nil, err
	}
	if err := n.assemble(s); err != nil {
		return nil, errors.Join(err, n.close())
	}
	return n, nil
}

func (n *node) assemble(s *settings.Settings) (err error) {
	n.warnOfOtherClusterID(s)
	if err := n.recallVoters(); err != nil {
		return err
	}
	network := n.network()
	if n.canVote(s) {
		if n.voter, err = controller.Start(n.voterOptions(s, network)); err != nil {
			return err
		}
	}
	n.member = member.New(member.Options{
		NodeID: n.id, Network: network, Logger: n.logger, Local: n.voter, Join: n.dir.SetClusterID,
		Voters: n.leads.given, Known: n.leads.known, Seeds: n.leads.seeds, Remember: n.rememberVoters,
		MaxLevel: func() int { return int(number(n.settings.Load(), maxLevelName)) }, MinISR: int(number(s, minISRName)),
		Observe:           n.observe,
		HeartbeatInterval: millis(s, heartbeatName), SessionTimeout: millis(s, sessionName),
	})
	if isBroker(s) {
		n.replicas = n.newReplicas(s)
		n.groups, err = n.newGroups(s)
		if err != nil {
			return err
		}
		if n.transactions, err = n.newTransactions(s); err != nil {
			return err
		}
	}
	return n.listen(s)
}

// observe acts on each image, on any node.
func (n *node) observe(image *metadata.Image) {
	n.retune(image)
	n.quotas.follow(image)
	n.warnOfIgnoredACLs(image)
}

// join starts to look for the controller. Clients' requests are held until that has succeeded.
func (n *node) join() {
	if n.replicas == nil {
		n.member.Start(nil)
		return
	}
	last := n.dir.LastRun()
	n.member.Start(&member.Broker{
		Describe: n.describe, Apply: n.replicas.Apply, AcceptsOlder: enabled(n.settings.Load(), acceptOlderName),
		Past: metadata.Past{BrokerEpoch: last.BrokerEpoch, Changes: last.Changes, Era: last.Era, Stop: last.Stop},
	})
}

// handOver gives the node's leaderships, and then the controller's role, to others while it can still serve.
func (n *node) handOver() {
	if !enabled(n.settings.Load(), controlledShutdownName) {
		return
	}
	if n.replicas != nil {
		ctx, cancel := context.WithTimeout(context.Background(), handOverTimeout)
		defer cancel()
		if err := n.member.Leave(ctx); err != nil {
			n.logger.Warn("stopping without handing over leaderships", "error", err)
		}
	}
	if n.voter != nil {
		n.voter.Resign()
	}
}

// close follows the server's shutdown.
func (n *node) close() (err error) {
	if n.member != nil {
		n.member.Close()
	}
	if n.transactions != nil {
		n.transactions.Close()
	}
	if n.groups != nil {
		n.groups.Close()
	}
	if n.replicas != nil {
		err = n.replicas.Close()
	}
	if errors.Is(err, syscall.ENOSPC) { // only what can be rebuilt needs room
		n.logger.Warn("the disk is full, so the next start will check the logs as after a crash", "error", err)
		err = nil
	}
	if n.voter != nil {
		err = errors.Join(err, n.voter.Close())
	}
	return errors.Join(err, n.dir.Close())
}
