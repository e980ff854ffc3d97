package main

import (
	"context"
	"errors"
	"math"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/examples/proxy/internal/upstream"
	"github.com/sluice/sluice/handlers"
)

const (
	// forever leaves deadlines to the link, which knows when the broker reaches each request.
	forever = math.MaxInt64

	// Once the proxy is stopping, a reply is waited for this much longer.
	drainPatience      = 10 * time.Second
	fetchDrainPatience = time.Second
)

// forward is the handler of every route. It queues the request on the client's link and frees the
// worker until the reply has come. An acks=0 write waits only for room on the link.
func (p *proxy) forward(_ context.Context, c *handlers.Call) error {
	var exchange *upstream.Exchange
	var resume func(context.Context, handlers.WakeReason) error
	resume = func(_ context.Context, why handlers.WakeReason) error {
		isFetch := c.Key() == kmsg.Fetch.Int16()
		switch {
		case why == handlers.Woken:
			if err := exchange.Result(c.Response()); err != nil {
				return err
			}
			return p.rewriteAddresses(c.Conn(), c.Response())
		case why == handlers.ShuttingDown && isFetch:
			c.Delay(fetchDrainPatience, resume)
		case why == handlers.ShuttingDown:
			c.Delay(drainPatience, resume)
		case !isFetch: // a long poll may end with nothing, but no other reply can be made up
			return errors.New("the proxy is stopping, and upstream has not answered")
		}
		return nil
	}
	wake := c.Delay(forever, resume)
	// The call keeps its frame, so the plane's budget bounds the copies that wait on links too.
	exchange = p.linkOf(c.Conn()).Send(c.Request(), c.ClientID(), len(c.Body()), wake)
	c.OnDone(func(handlers.Outcome) { exchange.Release() })
	return nil
}

// linkOf returns the client's own connection to the broker behind its listener. Each ends the other.
func (p *proxy) linkOf(client *handlers.Conn) *upstream.Link {
	link := p.links.Of(client)
	if *link == nil {
		*link = p.dialer.Open(p.listeners.brokerBehind(client.Listener()), func(cause error) {
			client.Close(cause)
			p.surveySoon()
		})
		client.OnClose((*link).Close)
	}
	return *link
}
