// Package quorum runs hashicorp/raft among the voters, over the control plane.
//
// Unlike plain Raft, it allows for a voter whose disk has been emptied, damaged or put back from a copy: see recall.
// An acknowledged entry can still be lost in two ways. Every voter that held it may lose it. Or one of its majority
// may be rolled back unnoticed, and then elect a voter that never had it while the others are silent. That takes a
// rollback that keeps the file's creation time, or a system that records none, and a copy no older than what the
// running voters last saw of it.
//
// A founder that is given a copy from when it was alone leads a second cluster, unless one of its seeds answers.
package quorum

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"sync"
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

	defaultElectionTimeout = 500 * time.Millisecond

	cachedEntries = 64
)

// Options describes one voter.
type Options struct {
	NodeID  int32
	Dir     string
	Network *rpc.Network
	Logger  *slog.Logger

	// Voters are those in the settings, and Known those that the node last heard of. A node founds a cluster
	// only if it is among the first and has no second. Seeds are addresses at which there may be others.
	Voters []Voter
	Known  Roster
	Seeds  []string
	// Addr, if set, returns where this node's control listener is reached.
	Addr func() string
	// Fail is told if the voter has had to stop.
	Fail func(error)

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
	changing  sync.Mutex
}

func newQuorum(o *Options, fsm StateMachine) *Quorum {
	o.ElectionTimeout = cmp.Or(o.ElectionTimeout, defaultElectionTimeout)
	return &Quorum{transport: newTransport(o, fsm)}
}

// Open starts the voter. Every founder's empty directory is given the same first entry, the list of voters,
// so they can start in any order. Any other node waits to be added.
func Open(o Options, fsm StateMachine) (*Quorum, error) {
	q := newQuorum(&o, fsm)
	if err := q.start(fsm); err != nil {
		return nil, fmt.Errorf("the controller's log in %s: %w", o.Dir, errors.Join(err, q.Close()))
	}
	q.transport.startSurvey()
	q.transport.electIfAlone()
	return q, nil
}

// noDisk is the disk of a voter that is in memory.
type noDisk struct{}

func (noDisk) flush() error      { return nil }
func (noDisk) savedTerm() uint64 { return 0 }

// openStores returns the log with the snapshots.
func (q *Quorum) openStores() (_ raft.StableStore, none snapshotStore, err error) {
	t, o := q.transport, q.transport.options
	if o.InMemory {
		t.disk = noDisk{}
		memory := raft.NewInmemStore()
		return memory, snapshotStore{SnapshotStore: raft.NewInmemSnapshotStore(), log: memory, flush: t.disk.flush}, nil
	}
	files := &snapshotFiles{dir: filepath.Join(o.Dir, snapshotsName)}
	if err := durable.MkdirAll(files.dir); err != nil {
		return nil, none, err
	}
	if err := t.guard.load(); err != nil {
		return nil, none, err
	}
	q.store, err = recoverStore(*o, files, t.guard.forget)
	if err != nil {
		return nil, none, err
	}
	t.disk, q.store.onWrite = q.store, t.keepPace
	logs, err := raft.NewLogCache(cachedEntries, q.store)
	return q.store, snapshotStore{SnapshotStore: files, log: logs, flush: t.disk.flush}, err
}

func (q *Quorum) start(fsm raft.FSM) error {
	t, o := q.transport, q.transport.options
	config := o.raftConfig()
	stable, snapshots, err := q.openStores()
	if err != nil {
		return err
	}
	if err := snapshots.alignWithNewest(); err != nil {
		return err
	}
	if err := q.bootstrap(config, stable, snapshots); err != nil {
		return err
	}
	own, err := storedStanding(snapshots)
	if err != nil {
		return err
	}
	own = t.guard.complete(own)
	if err := cmp.Or(o.checkFounders(own), o.checkStillAlone(own)); err != nil {
		return err
	}
	t.guard.begin(t.disk.savedTerm(), own)
	config.HeartbeatTimeout = t.silenceFor(own.Seats)
	config.ElectionTimeout = config.HeartbeatTimeout
	q.Raft, err = raft.NewRaft(config, fsm, snapshots.log, vetoedStore{stable, t}, snapshots, t)
	if err != nil {
		return err
	}
	t.raft.Store(q.Raft)
	return nil
}

func (o *Options) raftConfig() *raft.Config {
	timeout := o.ElectionTimeout
	c := raft.DefaultConfig()
	c.LocalID = serverID(o.NodeID)
	c.HeartbeatTimeout, c.ElectionTimeout, c.LeaderLeaseTimeout = timeout, timeout, timeout
	// An idle leader repeats its commit index this often. Nothing waits for that, as nodes follow the controller itself.
	c.CommitTimeout = timeout
	c.MaxAppendEntries = maxBatch
	c.ShutdownOnRemove = false // it may be added again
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
