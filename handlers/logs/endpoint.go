package logs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"sync"
	"sync/atomic"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/handlers/acl"
	"github.com/sluice/sluice/handlers/groups"
	"github.com/sluice/sluice/handlers/transactions"
	"github.com/sluice/sluice/protocol/records"
)

// The logs that are not partitions.
const catalogLog, groupsLog, transactionsLog = "catalog", "groups", "transactions"

var partitionLog = regexp.MustCompile(`^[0-9a-f]{32}-[0-9]+$`)

// ErrClosed is what [Endpoint.Err] returns after Close.
var ErrClosed = errors.New("the endpoint is closed")

// An Endpoint is Kafka over one [Store]. It is safe for concurrent use.
type Endpoint struct {
	opts         Options
	writer       *writer
	sweeper      *sweeper
	checkpoints  *checkpointer
	catalog      *catalog
	accounts     accounts
	groups       *groups.Coordinator
	transactions *transactions.Coordinator

	acls  acl.Store           // nil unless Options.ACLs is set
	guard handlers.Middleware // nil if every client may do anything

	inflaters   inflaters
	waiting     handlers.Waitlist[*partition]
	producerIDs atomic.Int64
	background  sync.WaitGroup
}

// Open takes ownership of a store, which may be empty, and loads what it holds. The context bounds
// only that. Open fails at the store's first error in reading or deleting, and may then be called again.
func Open(ctx context.Context, store Store, opts Options) (*Endpoint, error) {
	opts, err := opts.resolved()
	if err != nil {
		return nil, fmt.Errorf("logs: %w", err)
	}
	e := &Endpoint{opts: opts, inflaters: newInflaters()}
	e.writer = &writer{
		owner: newOwner(store, opts), cache: &cache{room: opts.CacheBytes},
		maxBytes: int64(opts.MaxPendingBytes), appendBytes: maxAppendBytes, wake: newSignal(),
	}
	e.sweeper = &sweeper{writer: e.writer, wake: newSignal(), wanted: map[string]int64{}}
	e.checkpoints = &checkpointer{e: e, wake: newSignal(), turn: make(chan struct{}, 1), due: map[*partition]struct{}{}}
	e.catalog = &catalog{e: e, byName: map[string]*topic{}, byID: map[[16]byte]*topic{}}
	err = e.newCoordinators()
	if err == nil {
		err = e.start(ctx)
	}
	if err != nil {
		e.stop()
		return nil, fmt.Errorf("logs: %w", err)
	}
	return e, nil
}

func (e *Endpoint) start(ctx context.Context) error {
	logs, err := e.writer.own(ctx)
	if err != nil {
		return err
	}
	if err := e.catalog.load(ctx, logs); err != nil {
		return err
	}
	if err := e.accounts.load(e.catalog); err != nil {
		return err
	}
	if err := e.loadAuthorization(ctx); err != nil {
		return err
	}
	groupsTable, err := loadTable(ctx, groupsLog, e.sweeper)
	if err != nil {
		return err
	}
	transactionsTable, err := loadTable(ctx, transactionsLog, e.sweeper)
	if err != nil {
		return err
	}
	if err := e.writer.first(ctx); err != nil {
		return err
	}
	if !e.writer.instant {
		e.background.Go(e.writer.run)
	}
	e.background.Go(e.sweeper.run)
	e.background.Go(e.checkpoints.run)
	// The groups come first, as a transaction that was ending may have a marker for them.
	groupsErr := <-e.groups.Lead(0, 1, groupsTable)
	loaded := e.transactions.Lead(0, 1, int32(e.catalog.cluster.Opens), transactionsTable)
	e.background.Go(func() {
		<-e.Done()
		e.groups.Resign(0)
		e.transactions.Resign(0)
		for _, p := range e.catalog.partitions() {
			p.changed()
		}
	})
	return cmp.Or(groupsErr, <-loaded)
}

// Routes returns the routes for a [handlers.Mux]. Several servers may share them.
func (e *Endpoint) Routes() []handlers.Route { return e.NodeRoutes(0) }

// NodeRoutes returns the routes for one of [Options.Nodes]. It panics if there is no such node.
func (e *Endpoint) NodeRoutes(id int32) []handlers.Route {
	if err := e.checkNode(id); err != nil {
		panic(err)
	}
	return e.guarded(node{e, id}.routes())
}

func (e *Endpoint) checkNode(id int32) error {
	if id < 0 || int(id) >= e.opts.Nodes {
		return fmt.Errorf("logs: there is no node %d among %d, numbered from 0", id, e.opts.Nodes)
	}
	return nil
}

// Done is closed when the endpoint stops: at Close, or on finding that another process has taken the
// store. It then refuses its clients, with errors that send them to look for another server.
func (e *Endpoint) Done() <-chan struct{} { return e.writer.life.Done() }

// Err returns nil until Done is closed, and then [ErrFenced] or [ErrClosed].
func (e *Endpoint) Err() error { return context.Cause(e.writer.life) }

// Close stores what is waiting, and checkpoints that make the next Open quick. Call it after the
// server has shut down. If the context ends first it gives up, which loses nothing that was
// acknowledged. It returns once the store's writes have, and does not close the store.
func (e *Endpoint) Close(ctx context.Context) error {
	if errors.Is(e.Err(), ErrClosed) {
		return nil
	}
	e.closeCoordinators()
	err := cmp.Or(e.Err(), e.checkpoints.store(ctx, e.catalog.partitions()))
	e.stop()
	return err
}

func (e *Endpoint) stop() {
	e.writer.end(ErrClosed)
	e.closeCoordinators()
	e.background.Wait()
}

// explain logs a failure of the store, whose text is not for clients.
func (e *Endpoint) explain(err error) *records.Error {
	if !errors.Is(err, context.Canceled) { // the client has gone
		e.writer.complain(err)
	}
	return errStorage
}
