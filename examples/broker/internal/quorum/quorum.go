// Package quorum runs hashicorp/raft among the voters, over the control plane.
package quorum

import (
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
	"golang.org/x/time/rate"

	"github.com/sluice/sluice/examples/broker/internal/rpc"
)

const (
	// MaxEntryBytes caps one entry of the log.
	MaxEntryBytes = 1 << 20

	// maxBatch full entries, in base64, fit the control plane's default limit on a frame.
	maxBatch = 16

	// loneTimeout is all that a single voter waits before electing itself.
	loneTimeout = 50 * time.Millisecond

	keptSnapshots = 2
	cachedEntries = 64
)

// Options describes one voter.
type Options struct {
	NodeID  int32
	Voters  []Voter
	Dir     string
	Network *rpc.Network
	Logger  *slog.Logger

	// InMemory stores nothing in Dir. It is for fuzzing, which starts thousands of voters.
	InMemory bool

	// ElectionTimeout is how long voters go without hearing from the leader before they replace it.
	ElectionTimeout time.Duration
	// SnapshotEntries is how many entries are logged between snapshots, and kept after one.
	SnapshotEntries uint64
}

// A StateMachine is what the voters replicate.
type StateMachine interface {
	raft.FSM
	// CheckSnapshot says whether Restore would succeed. Raft stores a snapshot before it tries that.
	CheckSnapshot([]byte) error
}

// A Quorum is this node's member of the Raft group.
type Quorum struct {
	*raft.Raft
	transport *transport
	store     *store // nil if the log is in memory
}

// Open starts the voter. Every empty directory is given the same first entry, the list of voters,
// so they can start in any order.
func Open(o Options, fsm StateMachine) (*Quorum, error) {
	q := &Quorum{transport: newTransport(o, fsm)}
	if err := q.start(o, fsm); err != nil {
		return nil, fmt.Errorf("the controller's log in %s: %w", o.Dir, errors.Join(err, q.Close()))
	}
	return q, nil
}

func (q *Quorum) openStores(o Options, logger hclog.Logger) (raft.LogStore, raft.StableStore, raft.SnapshotStore, error) {
	if o.InMemory {
		memory := raft.NewInmemStore()
		return memory, memory, raft.NewInmemSnapshotStore(), nil
	}
	snapshots, err := raft.NewFileSnapshotStoreWithLogger(o.Dir, keptSnapshots, logger)
	if err != nil {
		return nil, nil, nil, err
	}
	if q.store, err = recoverStore(o, snapshots); err != nil {
		return nil, nil, nil, err
	}
	logs, err := raft.NewLogCache(cachedEntries, q.store)
	return logs, q.store, snapshots, err
}

func (q *Quorum) start(o Options, fsm raft.FSM) error {
	config, voters := o.raftConfig(), configurationOf(o.Voters)
	logs, stable, snapshots, err := q.openStores(o, config.Logger)
	if err != nil {
		return err
	}
	if err := raft.BootstrapCluster(config, logs, stable, snapshots, q.transport, voters); err != nil && !errors.Is(err, raft.ErrCantBootstrap) {
		return err
	}
	if q.Raft, err = raft.NewRaft(config, fsm, logs, stable, snapshots, q.transport); err != nil {
		return err
	}
	q.transport.raft.Store(q.Raft)
	if stored, given := listIDs(q.GetConfiguration().Configuration()), listIDs(voters); stored != given {
		return fmt.Errorf("it was made for the voters [%s], not [%s], and a cluster's voters cannot change", stored, given)
	}
	return nil
}

func (o *Options) raftConfig() *raft.Config {
	timeout := o.ElectionTimeout
	if len(o.Voters) == 1 {
		timeout = loneTimeout
	}
	c := raft.DefaultConfig()
	c.LocalID = serverID(o.NodeID)
	c.HeartbeatTimeout, c.ElectionTimeout, c.LeaderLeaseTimeout = timeout, timeout, timeout
	c.MaxAppendEntries = maxBatch
	c.SnapshotThreshold, c.TrailingLogs, c.SnapshotInterval = o.SnapshotEntries, o.SnapshotEntries, time.Second
	c.Logger = hclog.New(&hclog.LoggerOptions{
		Level: hclog.Warn, DisableTime: true, Output: logWriter{o.Logger, rate.NewLimiter(rate.Every(5*time.Second), 10)},
	})
	return c
}

// logWriter passes on Raft's warnings at a limited rate, since it repeats them for as long as a voter is down.
type logWriter struct {
	logger  *slog.Logger
	limiter *rate.Limiter
}

func (w logWriter) Write(line []byte) (int, error) {
	if w.limiter.Allow() {
		w.logger.Info("raft", "says", strings.TrimSpace(string(line)))
	}
	return len(line), nil
}

// Endpoints returns what the control plane serves for Raft.
func (q *Quorum) Endpoints() []rpc.Endpoint { return q.transport.endpoints() }

// Close stops the voter.
func (q *Quorum) Close() (err error) {
	q.transport.close() // first, or Raft would wait for its calls to time out
	if q.Raft != nil {
		err = q.Shutdown().Error()
	}
	if q.store != nil {
		err = errors.Join(err, q.store.Close())
	}
	return err
}
