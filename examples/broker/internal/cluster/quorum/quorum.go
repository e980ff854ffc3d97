// Package quorum runs hashicorp/raft among the voters, over the control plane.
package quorum

import (
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"time"

	"github.com/hashicorp/raft"

	"github.com/sluice/sluice/examples/broker/internal/cluster/rpc"
	"github.com/sluice/sluice/examples/broker/internal/storage/durable"
)

const (
	// MaxEntryBytes caps one entry of the log.
	MaxEntryBytes = 1 << 20

	// maxBatch full entries, in base64, fit the control plane's default limit on a frame.
	maxBatch = 16

	// loneTimeout is all that a single voter waits before electing itself.
	loneTimeout = 50 * time.Millisecond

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

	// FoundingWait is how long a majority with empty directories waits for the other voters, which
	// may hold a cluster, before it founds a new one.
	FoundingWait time.Duration
	// NeverFound forbids this voter to help found a cluster.
	NeverFound bool
	// Joined says that the node has belonged to a cluster, so that an empty Dir is a loss.
	Joined bool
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
	q := &Quorum{transport: newTransport(&o, fsm)}
	if err := q.start(o, fsm); err != nil {
		return nil, fmt.Errorf("the controller's log in %s: %w", o.Dir, errors.Join(err, q.Close()))
	}
	q.transport.startSurvey()
	return q, nil
}

// noDisk is the disk of a voter that is in memory.
type noDisk struct{}

func (noDisk) flush() error      { return nil }
func (noDisk) savedTerm() uint64 { return 0 }

func (q *Quorum) openStores(o Options) (raft.LogStore, raft.StableStore, raft.SnapshotStore, error) {
	t := q.transport
	if o.InMemory {
		t.disk = noDisk{}
		memory := raft.NewInmemStore()
		return memory, memory, raft.NewInmemSnapshotStore(), nil
	}
	snapshots := &snapshotFiles{dir: filepath.Join(o.Dir, snapshotsName)}
	err := durable.MkdirAll(snapshots.dir)
	if err != nil {
		return nil, nil, nil, err
	}
	if err := t.guard.load(); err != nil {
		return nil, nil, nil, err
	}
	q.store, err = recoverStore(o, snapshots, t.guard.forget)
	if err != nil {
		return nil, nil, nil, err
	}
	t.disk, q.store.onWrite = q.store, t.keepPace
	logs, err := raft.NewLogCache(cachedEntries, q.store)
	return logs, q.store, snapshots, err
}

// bootstrap gives an empty directory its first entry. A voter that has no other is new, or has lost all that it had.
func (q *Quorum) bootstrap(config *raft.Config, stable raft.StableStore, snapshots snapshotStore) error {
	t := q.transport
	last, err := snapshots.log.LastIndex()
	if err != nil {
		return err
	}
	stored, err := snapshots.List()
	if err != nil || last > 1 || len(stored) > 0 {
		return err
	}
	if t.options.NeverFound && len(t.options.Voters) == 1 {
		return errors.New("it is empty, and founding a new cluster is forbidden")
	}
	if err := t.guard.forget(""); err != nil {
		return err
	}
	err = raft.BootstrapCluster(config, snapshots.log, stable, snapshots, t, configurationOf(t.options.Voters))
	if errors.Is(err, raft.ErrCantBootstrap) {
		return nil
	}
	return err
}

func (q *Quorum) start(o Options, fsm raft.FSM) error {
	t, config, voters := q.transport, o.raftConfig(), configurationOf(o.Voters)
	logs, stable, files, err := q.openStores(o)
	if err != nil {
		return err
	}
	snapshots := snapshotStore{SnapshotStore: files, log: logs, flush: t.disk.flush}
	if err := q.bootstrap(config, stable, snapshots); err != nil {
		return err
	}
	if err := snapshots.alignWithNewest(); err != nil {
		return err
	}
	t.guard.begin(t.disk.savedTerm())
	q.Raft, err = raft.NewRaft(config, fsm, logs, stable, snapshots, t)
	if err != nil {
		return err
	}
	t.raft.Store(q.Raft)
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
	// An idle leader repeats its commit index this often. Nothing waits for that, as nodes follow the controller itself.
	c.CommitTimeout = timeout
	c.MaxAppendEntries = maxBatch
	c.SnapshotThreshold, c.TrailingLogs, c.SnapshotInterval = o.SnapshotEntries, o.SnapshotEntries, time.Second
	c.Logger = raftLogger(o.Logger)
	return c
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
