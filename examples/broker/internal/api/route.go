package api

import (
	"context"
	"errors"
	"fmt"
	"net"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/examples/broker/internal/cluster/member"
	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/handlers/acl"
	"github.com/sluice/sluice/protocol"
)

const maxRequestBytes = 1 << 20

// A plane runs requests off its workers, since most wait for the controller and some are large.
// They take turns to compute, so that a flood of them cannot crowd out heartbeats.
type plane struct {
	Config
	control    bool
	controller *member.Channel
	turns      chan struct{}
}

func newPlane(config Config, control bool, turns int) *plane {
	return &plane{
		Config: config, control: control, controller: config.Member.NewChannel(), turns: make(chan struct{}, turns),
	}
}

// A call is a request that holds one of its plane's turns.
type call struct {
	*plane
	listener  string
	localAddr net.Addr
	software  string
	rights    acl.Rights
}

func (p *plane) newCall(c *handlers.Call) *call {
	software, _ := c.Conn().Software()
	return &call{
		plane: p, listener: c.Conn().Listener(), localAddr: c.Conn().LocalAddr(), software: software,
		rights: acl.RightsOf(c),
	}
}

func (c *call) inTurn(ctx context.Context, work func() error) error {
	select {
	case c.turns <- struct{}{}:
	case <-ctx.Done():
		if !errors.Is(context.Cause(ctx), handlers.ErrShuttingDown) {
			return ctx.Err()
		}
		c.turns <- struct{}{} // a request that has arrived is still answered
	}
	defer func() { <-c.turns }()
	return work()
}

// yield gives up the turn while waiting.
func (c *call) yield(wait func()) {
	<-c.turns
	defer func() { c.turns <- struct{}{} }()
	wait()
}

func route[T, U any, Req interface {
	*T
	kmsg.Request
}, Resp interface {
	*U
	kmsg.Response
}](p *plane, minVersion, maxVersion int16, answer func(context.Context, *call, Req, Resp) error) handlers.Route {
	api := protocol.API{Key: Req(new(T)).Key(), MinVersion: minVersion, MaxVersion: maxVersion}
	return p.route(api, func(ctx context.Context, c *call, req kmsg.Request, resp kmsg.Response) error {
		return answer(ctx, c, req.(Req), resp.(Resp))
	})
}

// route is typed on the data plane, for its quotas and error counts. On the control plane it is raw,
// so that decoding and encoding are off the worker too, unless an authorizer must filter both.
func (p *plane) route(api protocol.API, answer func(context.Context, *call, kmsg.Request, kmsg.Response) error,
) handlers.Route {
	if !p.control || p.Authorizes {
		return handlers.Decoded(api, func(ctx context.Context, hc *handlers.Call) error {
			hc.Keep() // the controller may hold on to a request that has timed out
			c, req, resp := p.newCall(hc), hc.Request(), hc.Response()
			return hc.Reserve(ctx, c.topics().ReplyBytes(req), func(ctx context.Context) error {
				return handlers.Go(ctx, hc, func(ctx context.Context) (kmsg.Response, error) {
					return resp, c.inTurn(ctx, func() error { return answer(ctx, c, req, resp) })
				}, nil, handlers.Interruptible)
			})
		})
	}
	return handlers.Raw(api, func(ctx context.Context, hc *handlers.Call) error {
		hc.Keep()
		c, version, body := p.newCall(hc), hc.Version(), hc.Body()
		return handlers.Go(ctx, hc, func(ctx context.Context) (reply []byte, err error) {
			err = c.inTurn(ctx, func() error {
				req := kmsg.RequestForKey(api.Key)
				req.SetVersion(version)
				if err := protocol.DecodeRequest(req, body); err != nil {
					return fmt.Errorf("malformed %s request: %w", api.Name(), err)
				}
				resp := req.ResponseKind()
				err := answer(ctx, c, req, resp)
				reply = resp.AppendTo(nil)
				return err
			})
			return reply, err
		}, func(_ context.Context, reply []byte, err error) error {
			hc.Append(reply)
			return err
		}, handlers.Interruptible)
	}).MaxRequestBytes(maxRequestBytes)
}
