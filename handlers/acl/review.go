package acl

import (
	"cmp"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/handlers/internal/refusal"
	"github.com/sluice/sluice/protocol"
)

// A review is the check of one request. It is passed by value, so that it stays off the heap. Its methods
// that return an error return nil if the check goes on, and otherwise what [guard.check] does.
type review struct {
	*guard
	call   *handlers.Call
	rights Rights
	req    kmsg.Request // on a raw route, a copy that the handler never sees
}

func (r review) isRaw() bool { return r.call.Request() == nil }

// may is for what the client need not be told of: a list's entries, or a right that can stand in for another.
func (r review) may(operation kmsg.ACLOperation, resource Resource) bool {
	return r.rights.Allows(operation, resource)
}

// decide returns nil, or the code for a denial, which it logs.
func (r review) decide(operation kmsg.ACLOperation, resource Resource) *kerr.Error {
	if r.may(operation, resource) {
		return nil
	}
	r.denials.note(r.call, operation, resource)
	switch resource.Type {
	case kmsg.ACLResourceTypeTopic:
		return kerr.TopicAuthorizationFailed
	case kmsg.ACLResourceTypeGroup:
		return kerr.GroupAuthorizationFailed
	case kmsg.ACLResourceTypeTransactionalId:
		return kerr.TransactionalIDAuthorizationFailed
	default:
		return kerr.ClusterAuthorizationFailed
	}
}

// refuse gives a code to the request and to all that it names.
func (r review) refuse(code *kerr.Error) error { return cmp.Or(r.call.Refuse(code), errAnswered) }

// refuseAtTop gives a code to the request, in a reply that names nothing.
func (r review) refuseAtTop(code *kerr.Error) error {
	if r.isRaw() {
		return r.refuse(code)
	}
	empty := kmsg.RequestForKey(r.req.Key())
	empty.SetVersion(r.req.GetVersion())
	return cmp.Or(refusal.Whole(empty, r.call.Response(), code), errAnswered)
}

// need refuses the whole request unless the client has a right.
func (r review) need(operation kmsg.ACLOperation, resource Resource) error {
	if code := r.decide(operation, resource); code != nil {
		return r.refuse(code)
	}
	return nil
}

// needAtTop is need with [review.refuseAtTop].
func (r review) needAtTop(operation kmsg.ACLOperation, resource Resource) error {
	if code := r.decide(operation, resource); code != nil {
		return r.refuseAtTop(code)
	}
	return nil
}

// needOnTopics refuses each topic on which the client lacks a right.
func (r review) needOnTopics(operation kmsg.ACLOperation) error {
	return r.refuseTopics(func(topic string) *kerr.Error { return r.decide(operation, Topic(topic)) })
}

func (r review) refuseTopics(decide func(topic string) *kerr.Error) error {
	rest, err := r.call.RefuseTopics(r.Names, func(topic string) error {
		if code := decide(topic); code != nil {
			return code
		}
		return nil
	})
	if err == nil && !rest {
		return errAnswered
	}
	return err
}

// refuseEntries refuses some of a list that is one of the request's own fields.
func refuseEntries[E any](r review, entries *[]E, decide func(*E) *kerr.Error) error {
	if r.isRaw() {
		for i := range *entries {
			if code := decide(&(*entries)[i]); code != nil {
				return r.refuse(code)
			}
		}
		return nil
	}
	addRefusals := refusal.SplitEntries(r.req, entries, decide)
	if addRefusals == nil {
		return nil
	}
	if err := amend(r, addRefusals); err != nil || len(*entries) > 0 {
		return err
	}
	return errAnswered
}

// needOnEach is refuseEntries for a list of names.
func (r review) needOnEach(operation kmsg.ACLOperation, resource func(string) Resource, names *[]string) error {
	return refuseEntries(r, names, func(name *string) *kerr.Error { return r.decide(operation, resource(*name)) })
}

// amend has the reply changed once it is complete. The last change to be added is made first.
func amend[Resp kmsg.Response](r review, change func(Resp)) error {
	if r.isRaw() {
		return r.errRaw()
	}
	c := r.call
	c.BeforeReply(func() error {
		change(c.Response().(Resp))
		return nil
	})
	return nil
}

func (r review) errRaw() error {
	return fmt.Errorf("this client's %s cannot be authorized on a raw route, which cannot be filtered; use a typed one",
		protocol.API{Key: r.call.Key()}.Name())
}
