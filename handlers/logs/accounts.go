package logs

import (
	"bytes"
	"context"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/handlers/journal"
	"github.com/sluice/sluice/handlers/logs/userapi"
	"github.com/sluice/sluice/handlers/sasl"
)

// accountPrefix starts the keys of credentials and quotas in the catalog's table.
const accountPrefix = "account/"

// accounts keeps SCRAM users and client quotas. It is a [userapi.Cluster]. As with topics, a change
// shows once the writer has accepted it, and is acknowledged once it is stored.
type accounts struct {
	catalog *catalog
	current atomic.Pointer[userapi.Accounts]
	quotas  handlers.LiveQuotas
	mu      sync.Mutex // held for a change
}

// Credential finds the SCRAM users that clients have stored through Kafka's API. It is a [sasl.Lookup]:
//
//	scram, err := sasl.ForUsers("SCRAM-SHA-512", map[string]string{"admin": password}, kafka.Credential)
func (e *Endpoint) Credential(_ context.Context, h sasl.Hash, user string) (_ sasl.Credential, found bool, _ error) {
	if err := e.Err(); err != nil { // the store's new owner may have changed the user
		return sasl.Credential{}, false, err
	}
	credential, found := e.accounts.Current().Credential(h, user)
	return credential, found, nil
}

func (a *accounts) load(c *catalog) error {
	var entries [][]byte
	for key, e := range c.table.live {
		if strings.HasPrefix(key, accountPrefix) {
			entries = append(entries, e.Value)
		}
	}
	list := slices.Concat([]byte("["), bytes.Join(entries, []byte(",")), []byte("]"))
	stored := new(userapi.Accounts)
	if err := stored.UnmarshalJSON(list); err != nil {
		return err
	}
	a.catalog = c
	return a.publish(stored)
}

func (a *accounts) publish(next *userapi.Accounts) error {
	a.current.Store(next)
	return a.quotas.Set(next.Quotas())
}

func (a *accounts) routes() (routes []handlers.Route) {
	server := &userapi.Server{Cluster: a, Logger: a.catalog.e.opts.Logger}
	answer := func(ctx context.Context, c *handlers.Call) error {
		req, resp := c.Request(), c.Response()
		return handlers.Go(ctx, c, func(ctx context.Context) (struct{}, error) {
			return struct{}{}, server.Answer(ctx, req, resp)
		}, nil)
	}
	for _, api := range userapi.APIs() {
		routes = append(routes, handlers.Decoded(api, answer).Quotas(&a.quotas))
	}
	return routes
}

func (a *accounts) Current() *userapi.Accounts { return a.current.Load() }

func (a *accounts) Latest(ctx context.Context) (*userapi.Accounts, error) {
	return a.Current(), a.catalog.settle(ctx)
}

func (a *accounts) Commit(ctx context.Context, changes []userapi.Change, validateOnly bool) []error {
	errs, err := a.change(changes, validateOnly)
	if err == nil {
		err = a.catalog.settle(ctx)
	}
	if err != nil {
		return slices.Repeat([]error{err}, len(changes))
	}
	return errs
}

func (a *accounts) change(changes []userapi.Change, validateOnly bool) (outcomes []error, _ error) {
	if a.catalog.e.writer.admit() != nil {
		return nil, errStalledStore
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	next, outcomes := a.Current().Apply(changes)
	if validateOnly {
		return outcomes, nil
	}
	var records []journal.Record
	for i, change := range changes {
		if outcomes[i] != nil {
			continue
		}
		record := journal.Record{Key: []byte(accountPrefix + change.Key())}
		if entry, exists := next.Entry(change); exists {
			record.Value = encode(entry)
		}
		records = append(records, record)
	}
	if _, err := a.catalog.table.put(records); err != nil {
		return nil, err
	}
	return outcomes, a.publish(next)
}
