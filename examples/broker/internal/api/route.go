package api

import (
	"context"
	"errors"
	"fmt"
	"net"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/examples/broker/internal/member"
	"github.com/sluice/sluice/handlers"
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
	return &plane{Config: config, control: control, controller: config.Member.NewChannel(), turns: make(chan struct{}, turns)}
}

// A call is a request that holds one of its plane's turns.
type call struct {
	*plane
	listener  string
	localAddr net.Addr
	software  string
}

func (p *plane) newCall(c *handlers.Call) *call {
	software, _ := c.Conn().Software()
	return &call{plane: p, listener: c.Conn().Listener(), localAddr: c.Conn().LocalAddr(), software: software}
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

// route is typed on the data plane, for its quotas and error counts. On the control plane it is raw,
// so that decoding and encoding are off the worker too.
func route[T, U any, Req interface {
	*T
	kmsg.Request
}, Resp interface {
	*U
	kmsg.Response
}](p *plane, minVersion, maxVersion int16, answer func(context.Context, *call, Req, Resp) error) handlers.Route {
	api := protocol.API{Key: Req(new(T)).Key(), MinVersion: minVersion, MaxVersion: maxVersion}
	respond := func(ctx context.Context, c *call, req Req) (Resp, error) {
		resp := req.ResponseKind().(Resp)
		return resp, answer(ctx, c, req, resp)
	}
	if !p.control {
		return handlers.Decoded(api, func(ctx context.Context, hc *handlers.Call) error {
			hc.Keep() // the work may outlast the call
			c, req := p.newCall(hc), *hc.Request().(Req)
			return handlers.Offload(ctx, hc, func(ctx context.Context) (resp Resp, err error) {
				err = c.inTurn(ctx, func() error {
					resp, err = respond(ctx, c, &req)
					return err
				})
				return resp, err
			}, func(resp Resp) { *hc.Response().(Resp) = *resp })
		})
	}
	return handlers.Raw(api, func(ctx context.Context, hc *handlers.Call) error {
		hc.Keep()
		c, version, body := p.newCall(hc), hc.Version(), hc.Body()
		return handlers.Offload(ctx, hc, func(ctx context.Context) (reply []byte, err error) {
			err = c.inTurn(ctx, func() error {
				req := Req(new(T))
				req.SetVersion(version)
				if err := req.ReadFrom(body); err != nil {
					return fmt.Errorf("malformed %s request: %w", api.Name(), err)
				}
				resp, err := respond(ctx, c, req)
				reply = resp.AppendTo(nil)
				return err
			})
			return reply, err
		}, hc.Append)
	}).MaxRequestBytes(maxRequestBytes)
}
