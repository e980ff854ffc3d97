package forward

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/handlers/acl"
	"github.com/sluice/sluice/planes/forward/internal/upstream"
)

const (
	// forever leaves deadlines to the link, which knows when the broker reaches each request.
	forever = math.MaxInt64

	// Once the proxy is stopping, a reply is waited for this much longer.
	drainPatience      = 10 * time.Second
	fetchDrainPatience = time.Second

	// A request smaller than uncopiedBytes may share its memory with many others, which it would keep alive.
	uncopiedBytes = 64 << 10

	// A partition's records are cheaper to copy than to attach, below attachedBytes.
	attachedBytes = 64 << 10
)

// The cluster would match a pattern with the proxy's rights, and assign topics that are hidden from the client.
var errPatternNeedsAllTopics = fmt.Errorf(
	"%w: through this proxy, only a client with every right may subscribe by pattern", kerr.TopicAuthorizationFailed)

// A relay is one call on its way upstream and back. It holds no worker while it waits.
type relay struct {
	proxy    *Proxy
	call     *handlers.Call
	exchange *upstream.Exchange
	patience time.Duration
}

// forward is the handler of every route. An acks=0 write waits only for room on the link.
func (p *Proxy) forward(ctx context.Context, c *handlers.Call) error {
	switch req := c.Request().(type) {
	case *kmsg.FetchRequest:
		if p.continuesForeignSession(c, req) {
			return c.Refuse(kerr.FetchSessionIDNotFound)
		}
		limit := p.options.Load().MaxFetchBytes
		req.MaxBytes, req.MinBytes = min(req.MaxBytes, limit), min(req.MinBytes, limit)
	case *kmsg.MetadataRequest:
		if req.Version < 4 && !req.AllowAutoTopicCreation { // which cannot be said before then
			return errors.New("middleware has forbidden a Metadata request to create topics, and its version must")
		}
	case *kmsg.ConsumerGroupHeartbeatRequest:
		if _, seesAll := acl.RightsOf(c).(acl.Unlimited); !seesAll && *cmp.Or(req.SubscribedTopicRegex, new("")) != "" {
			return c.Refuse(errPatternNeedsAllTopics)
		}
	case *kmsg.ProduceRequest:
		rest, err := p.hookProduced(ctx, c, req)
		if !rest || err != nil {
			return err
		}
	}
	r := &relay{proxy: p, call: c, patience: forever}
	wake := c.Delay(r.patience, r.resume)
	// The call keeps its frame, so the plane's budget bounds the copies that wait on links too.
	r.exchange = p.linkOf(c).Send(c.Request(), p.bodyOf(c), c.ClientID(), wake)
	c.OnDone(func(handlers.Outcome) { r.exchange.Release() })
	return nil
}

// continuesForeignSession keeps clients from each other's sessions (KIP-227), which the cluster cannot
// do, since it sees them all as the proxy.
func (p *Proxy) continuesForeignSession(c *handlers.Call, req *kmsg.FetchRequest) bool {
	isFull := req.SessionEpoch == 0 || req.SessionEpoch == -1
	return !isFull && req.SessionID != *p.sessions.Of(c.Conn())
}

// bodyOf spares a large Produce its copy, if nothing can have changed it.
func (p *Proxy) bodyOf(c *handlers.Call) upstream.Body {
	if p.passesProduce && c.Key() == kmsg.Produce.Int16() && len(c.Body()) >= uncopiedBytes {
		body, letGo := c.HoldBody()
		return upstream.Body{Bytes: body, Free: letGo}
	}
	return upstream.Encode(c.Request(), len(c.Body()))
}

func (r *relay) resume(ctx context.Context, why handlers.WakeReason) error {
	isFetch := r.call.Key() == kmsg.Fetch.Int16()
	if why == handlers.ShuttingDown {
		r.patience = drainPatience
		if isFetch {
			r.patience = fetchDrainPatience
		}
	}
	done, wantedBytes := r.exchange.Progress()
	switch {
	case done:
		return r.answer(ctx)
	case wantedBytes > 0:
		return r.call.Reserve(ctx, wantedBytes, r.admit)
	case why != handlers.TimedOut:
		r.call.Delay(r.patience, r.resume)
	case !isFetch: // a long poll may end with nothing, but no other reply can be made up
		return errors.New("upstream has not answered, and the call can wait no longer")
	}
	return nil
}

// admit has a large reply read, now that the budget has room for it.
func (r *relay) admit(context.Context) error {
	r.call.Delay(r.patience, r.resume)
	r.exchange.Admit()
	return nil
}

func (r *relay) answer(ctx context.Context) error {
	if err := r.exchange.Result(r.call.Response()); err != nil {
		return err
	}
	switch resp := r.call.Response().(type) {
	case *kmsg.MetadataResponse:
		r.proxy.names.learn(resp.Topics)
	case *kmsg.FetchResponse:
		if resp.SessionID != 0 {
			*r.proxy.sessions.Of(r.call.Conn()) = resp.SessionID
		}
		r.proxy.hookFetched(ctx, r.call, resp)
		if r.proxy.passesFetched {
			r.attachLarge(resp)
		}
	}
	return r.proxy.rewriteAddresses(r.call.Conn(), r.call.Response())
}

// attachLarge has records sent from the memory that they were read into, which lasts until the call is done.
// That keeps the records which are copied too, so it is done only if they are few.
func (r *relay) attachLarge(resp *kmsg.FetchResponse) {
	var large []*[]byte
	var largeBytes, smallBytes int
	for _, topic := range resp.Topics {
		for i := range topic.Partitions {
			if batches := &topic.Partitions[i].RecordBatches; len(*batches) >= attachedBytes {
				large = append(large, batches)
				largeBytes += len(*batches)
			} else {
				smallBytes += len(*batches)
			}
		}
	}
	if smallBytes > largeBytes/4 {
		return
	}
	for _, batches := range large {
		*batches = r.call.AttachBytes(*batches)
	}
}

// linkOf returns the client's own connection to the broker behind its listener. Each ends the other.
func (p *Proxy) linkOf(c *handlers.Call) *upstream.Link {
	client := c.Conn()
	link := p.links.Of(client)
	if *link == nil {
		*link = p.dialer.Open(p.listeners.brokerBehind(client.Listener()), func(cause error) {
			client.Close(cause)
			p.surveySoon()
		})
		client.OnClose((*link).Close)
		p.introduce(c, *link)
	}
	return *link
}

// introduce tells the broker which software the client is, as the client told the proxy.
func (p *Proxy) introduce(c *handlers.Call, link *upstream.Link) {
	name, version := c.Conn().Software()
	cluster := p.cluster.Load()
	if name == "" || cluster == nil {
		return
	}
	if greeting := cluster.Versions.Greeting(name, version); greeting != nil {
		link.Send(greeting, upstream.Encode(greeting, 0), c.ClientID(), func() {})
	}
}
