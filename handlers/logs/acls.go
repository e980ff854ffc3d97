package logs

import (
	"context"
	"encoding/json"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/handlers/acl"
	"github.com/sluice/sluice/handlers/journal"
	"github.com/sluice/sluice/handlers/logs/internal/reject"
)

// aclsLog is a table whose keys are bindings, in JSON.
const aclsLog = "acls"

// An aclStore is an [acl.Store]. A change is in force as soon as the writer has accepted it, and is
// acknowledged once it is stored.
type aclStore struct {
	table    *table
	set      atomic.Pointer[acl.Set]
	changing sync.Mutex
}

// loadAuthorization sets the endpoint's guard, and its ACLs, if its options ask for them.
func (e *Endpoint) loadAuthorization(ctx context.Context) error {
	authorizer := e.opts.Authorizer
	if policy := e.opts.ACLs; policy != nil {
		store, err := loadACLs(ctx, e.sweeper)
		if err != nil {
			return err
		}
		authorizer, err = policy.Authorizer(func() (*acl.Set, bool) { return store.set.Load(), true })
		if err != nil {
			return fmt.Errorf("Options.ACLs: %w", err)
		}
		e.acls = store
	}
	if authorizer != nil {
		e.guard = acl.Middleware(authorizer, acl.Options{
			Names: e.catalog.NameOf, OtherAPIs: e.opts.OtherAPIs, MetadataAsks: true, Logger: e.opts.Logger,
		})
	}
	return nil
}

func loadACLs(ctx context.Context, s *sweeper) (*aclStore, error) {
	t, err := loadTable(ctx, aclsLog, s)
	if err != nil {
		return nil, err
	}
	var all acl.Change
	for key := range t.live {
		var b acl.Binding
		if err := json.Unmarshal([]byte(key), &b); err != nil {
			return nil, fmt.Errorf("a stored ACL: %w", err)
		}
		all.Create = append(all.Create, b)
	}
	set, err := new(acl.Set).With(all)
	if err != nil {
		return nil, fmt.Errorf("the stored ACLs: %w", err)
	}
	store := &aclStore{table: t}
	store.set.Store(set)
	return store, nil
}

func (s *aclStore) LatestACLs(ctx context.Context) (*acl.Set, error) {
	return s.set.Load(), s.table.settle(ctx)
}

func (s *aclStore) ChangeACLs(ctx context.Context, change acl.Change) error {
	if s.table.writer.admit() != nil {
		return errStalledStore
	}
	if err := s.accept(change); err != nil {
		return err
	}
	return s.table.settle(ctx)
}

func (s *aclStore) accept(change acl.Change) error {
	var written []journal.Record
	for _, b := range change.Delete {
		written = append(written, journal.Record{Key: encode(b)})
	}
	for _, b := range change.Create {
		written = append(written, journal.Record{Key: encode(b), Value: []byte("{}")})
	}
	s.changing.Lock()
	defer s.changing.Unlock()
	next, err := s.set.Load().With(change)
	if err != nil {
		return err
	}
	if _, err := s.table.put(written); err != nil {
		return reject.With(kerr.InvalidRequest, "the change is too large to be stored at once")
	}
	s.set.Store(next)
	return nil
}

// guarded adds the routes for ACLs, and has every route check its clients' rights.
func (e *Endpoint) guarded(routes []handlers.Route) []handlers.Route {
	for _, api := range acl.APIs() {
		routes = append(routes, handlers.Decoded(api, e.answerAboutACLs))
	}
	for i, route := range routes {
		routes[i] = route.Guarded(e.guard)
	}
	return routes
}

func (e *Endpoint) answerAboutACLs(ctx context.Context, c *handlers.Call) error {
	req, resp := c.Request(), c.Response()
	return handlers.Go(ctx, c, func(ctx context.Context) (struct{}, error) {
		return struct{}{}, acl.Answer(ctx, e.acls, req, resp)
	}, nil)
}
