package acl

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers/internal/refusal"
	"github.com/sluice/sluice/protocol"
	"github.com/sluice/sluice/protocol/records"
)

const (
	// maxChanges is how many ACLs one request may create or delete, as in Kafka.
	maxChanges = 10_000

	// maxFilters is how many one DeleteAcls may have. Each is tried on every ACL.
	maxFilters = 1000

	// storeWait is how long a request waits for its store. These APIs name no timeout of their own.
	storeWait = 25 * time.Second
)

// A Store keeps a cluster's ACLs. Its methods may block until their context ends. An error that wraps a
// *kerr.Error is passed on to the client, and any other closes the client's connection.
type Store interface {
	// LatestACLs returns a set that has every change acknowledged so far.
	LatestACLs(ctx context.Context) (*Set, error)

	// ChangeACLs applies [Set.With], and returns once the result is durable and in force on this server.
	ChangeACLs(ctx context.Context, change Change) error
}

// APIs returns those that [Answer] takes.
func APIs() []protocol.API {
	return []protocol.API{
		{Key: int16(kmsg.DescribeACLs), MinVersion: 1, MaxVersion: 3},
		{Key: int16(kmsg.CreateACLs), MinVersion: 1, MaxVersion: 3},
		{Key: int16(kmsg.DeleteACLs), MinVersion: 1, MaxVersion: 3},
	}
}

var errDisabled = &records.Error{Code: kerr.SecurityDisabled, Reason: "this server has no ACLs turned on"}

// Answer fills in resp, which must be of req's kind. The store is nil on a server that does not use ACLs.
// Answer blocks when the store does, so call it through handlers.Go, and behind [Middleware], since it checks
// no rights itself. An error means that the connection should be closed.
func Answer(ctx context.Context, store Store, req kmsg.Request, resp kmsg.Response) (err error) {
	if store == nil {
		return refusal.Whole(req, resp, errDisabled)
	}
	ctx, cancel := context.WithTimeout(ctx, storeWait)
	defer cancel()
	switch req := req.(type) {
	case *kmsg.DescribeACLsRequest:
		err = describeACLs(ctx, store, req, resp.(*kmsg.DescribeACLsResponse))
	case *kmsg.CreateACLsRequest:
		err = createACLs(ctx, store, req, resp.(*kmsg.CreateACLsResponse))
	case *kmsg.DeleteACLsRequest:
		err = deleteACLs(ctx, store, req, resp.(*kmsg.DeleteACLsResponse))
	default:
		return fmt.Errorf("%s is not an ACL API", kmsg.NameForKey(req.Key()))
	}
	if err != nil {
		return refusal.Whole(req, resp, err)
	}
	return nil
}

func describeACLs(ctx context.Context, store Store, req *kmsg.DescribeACLsRequest, resp *kmsg.DescribeACLsResponse,
) error {
	f := filter{
		ResourceType: req.ResourceType, ResourceName: req.ResourceName, ResourcePatternType: req.ResourcePatternType,
		Principal: req.Principal, Host: req.Host, Operation: req.Operation, PermissionType: req.PermissionType,
	}
	if err := f.check(); err != nil {
		return err
	}
	set, err := store.LatestACLs(ctx)
	if err != nil {
		return err
	}
	var last *Binding
	for _, e := range set.sorted() {
		if !f.matches(&e.Binding) {
			continue
		}
		if last == nil || comparePatterns(last, &e.Binding) != 0 {
			resp.Resources = append(resp.Resources, kmsg.DescribeACLsResponseResource{
				ResourceType: e.Resource.Type, ResourceName: e.Resource.Name, ResourcePatternType: e.Pattern,
			})
		}
		last = &e.Binding
		resource := &resp.Resources[len(resp.Resources)-1]
		resource.ACLs = append(resource.ACLs, kmsg.DescribeACLsResponseResourceACL{
			Principal: e.Principal, Host: e.Host, Operation: e.Operation, PermissionType: e.Permission,
		})
	}
	return nil
}

func createACLs(ctx context.Context, store Store, req *kmsg.CreateACLsRequest, resp *kmsg.CreateACLsResponse) error {
	if len(req.Creations) > maxChanges {
		return invalid("one request may create %d ACLs", maxChanges)
	}
	var change Change
	resp.Results = make([]kmsg.CreateACLsResponseResult, len(req.Creations))
	for i, c := range req.Creations {
		b := Binding{
			Resource: Resource{c.ResourceType, c.ResourceName}, Pattern: c.ResourcePatternType,
			Principal: c.Principal, Host: c.Host, Operation: c.Operation, Permission: c.PermissionType,
		}
		result := &resp.Results[i]
		result.ErrorCode, result.ErrorMessage = explain(b.check())
		if result.ErrorCode == 0 {
			change.Create = append(change.Create, b)
		}
	}
	if change.Create == nil {
		return nil
	}
	return store.ChangeACLs(ctx, change)
}

func deleteACLs(ctx context.Context, store Store, req *kmsg.DeleteACLsRequest, resp *kmsg.DeleteACLsResponse) error {
	if len(req.Filters) > maxFilters {
		return invalid("one request may have %d filters", maxFilters)
	}
	set, err := store.LatestACLs(ctx)
	if err != nil {
		return err
	}
	var change Change
	resp.Results = make([]kmsg.DeleteACLsResponseResult, len(req.Filters))
	for i := range req.Filters {
		f, result := (*filter)(&req.Filters[i]), &resp.Results[i]
		result.ErrorCode, result.ErrorMessage = explain(f.check())
		for _, e := range set.sorted() {
			if result.ErrorCode == 0 && f.matches(&e.Binding) {
				change.Delete = append(change.Delete, e.Binding)
				result.MatchingACLs = append(result.MatchingACLs, kmsg.DeleteACLsResponseResultMatchingACL{
					ResourceType: e.Resource.Type, ResourceName: e.Resource.Name, ResourcePatternType: e.Pattern,
					Principal: e.Principal, Host: e.Host, Operation: e.Operation, PermissionType: e.Permission,
				})
			}
		}
		if len(change.Delete) > maxChanges {
			return invalid("one request may delete %d ACLs", maxChanges)
		}
	}
	if change.Delete == nil {
		return nil
	}
	return store.ChangeACLs(ctx, change)
}

// explain takes the result of a check.
func explain(err error) (code int16, message *string) {
	if fault, ok := errors.AsType[*records.Error](err); ok {
		return fault.Code.Code, &fault.Reason
	}
	return 0, nil
}
