package acl

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/handlers/internal/refusal"
	"github.com/sluice/sluice/protocol"
)

// Options adjust [Middleware]. Each field's zero value is the safe one.
type Options struct {
	// Names gives the topics behind ids. Without it, a topic that is named by id is refused as unknown.
	Names handlers.TopicNames

	// OtherAPIs is the rule for the APIs and versions that this package does not know, such as a program's
	// own. It reports whether to serve the call. Without it they are all refused, even to a super user.
	OtherAPIs func(c *handlers.Call, rights Rights) bool

	// MetadataAsks says that Metadata's handler creates no topic without asking [MayCreate], as that of
	// package topicapi does. Otherwise a request that names a topic which its client may not create has
	// its AllowAutoTopicCreation cleared. Versions below 4 cannot carry that to another server, so a
	// proxy whose upstream creates topics should not route them.
	MetadataAsks bool

	// Logger is told of denials, up to 10 a second after the first 100. By default nothing is logged.
	Logger *slog.Logger
}

// Middleware serves only the parts of a request that its client has the rights for, gives the others
// Kafka's error codes, and leaves out of a reply's lists what the client may not see.
//
// A raw route's request and reply cannot be changed. So there one refused part refuses the whole request,
// and a request whose reply would have to be filtered closes its connection.
//
// A subscription by pattern names no topic, so its handler must ask [RightsOf] about those that it finds, as that
// of package groups does.
func Middleware(authorizer Authorizer, opts Options) handlers.Middleware {
	if opts.Names == nil {
		opts.Names = func([16]byte) (string, bool) { return "", false }
	}
	g := &guard{Options: opts, denials: newDenialLog(opts.Logger)}
	return func(next handlers.Handler) handlers.Handler {
		return func(ctx context.Context, c *handlers.Call) error {
			rights := authorizer.RightsOf(c.Conn())
			if rights == nil {
				return errors.New("the authorizer returned no rights")
			}
			*current.Of(c.Conn()) = rights
			switch err := g.check(c, rights); {
			case err == nil:
				return next(ctx, c)
			case errors.Is(err, errAnswered):
				return nil
			default:
				return err
			}
		}
	}
}

// errAnswered ends a check that has left nothing for the handler.
var errAnswered = errors.New("the request has been refused")

type guard struct {
	Options
	denials *denialLog
}

// check returns nil if the handler should run. Any error but errAnswered closes the connection.
func (g *guard) check(c *handlers.Call, rights Rights) (err error) {
	r := review{guard: g, call: c, rights: rights, req: c.Request()}
	rule, known := ruleFor(c.Key(), c.Version())
	if !known {
		return r.checkOther()
	}
	if _, unlimited := rights.(Unlimited); unlimited || rule.check == nil {
		return nil
	}
	if r.req == nil {
		r.req, err = refusal.Decode(c.Key(), c.Version(), c.Body())
		if err != nil {
			return err
		}
	}
	return rule.check(r)
}

func (r review) checkOther() error {
	if r.OtherAPIs != nil && r.OtherAPIs(r.call, r.rights) {
		return nil
	}
	key, version := r.call.Key(), r.call.Version()
	r.denials.note(r.call, kmsg.ACLOperationUnknown, Cluster())
	if req := kmsg.RequestForKey(key); req == nil || version > req.MaxVersion() {
		return fmt.Errorf("%s v%d is refused, as no rule says who may use it; see acl.Options.OtherAPIs",
			protocol.API{Key: key}.Name(), version)
	}
	return r.refuse(kerr.ClusterAuthorizationFailed)
}
