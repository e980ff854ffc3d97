package handlers

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/internal/clock"
	"github.com/sluice/sluice/protocol"
	"github.com/sluice/sluice/requestchannel"
)

const (
	maxHandshakeBytes = 64 << 10
	minReauthInterval = time.Second
)

// login is a connection's progress through SASL.
type login struct {
	stage       loginStage
	config      *SASL
	mechanism   string
	user        string // before any mapping
	claims      any
	exchange    Exchange
	tokens      int
	askedAPIs   bool
	renewing    bool
	lastRenewal clock.Instant
	expires     clock.Instant // 0 if the login lasts for good
}

type loginStage uint8

const (
	loggedIn           loginStage = iota // or not required to
	awaitingHandshake                    // ApiVersions may come first, once
	awaitingBareTokens                   // after handshake v0: frames with no header
	awaitingTokens                       // after handshake v1: SaslAuthenticate
)

// loginRoutes take the place of the user's routes and middleware until a client has logged in.
type loginRoutes struct {
	versions, handshake, authenticate, bareToken, intruder *route

	turns chan struct{} // one for each Exchange that is running
}

func (t *table) newLoginRoutes() loginRoutes {
	own := func(r Route) *route { return t.newRoute(r, r.api.Name()) }
	versions := defaultAPIVersions()
	versions.handler = onlyBeforeHandshake(t.listVersions(versions.handler))
	routes := loginRoutes{
		versions:     own(versions),
		handshake:    own(Typed(0, 1, saslHandshake).MaxRequestBytes(maxHandshakeBytes)),
		authenticate: own(Typed(0, 2, saslAuthenticate)),
		bareToken:    own(Raw(protocol.API{Key: int16(kmsg.SASLAuthenticate)}, saslBareToken)),
		intruder:     t.newRoute(Raw(protocol.API{Key: -1}, refuseIntruder), "BeforeLogin"),
		turns:        make(chan struct{}, maxExchanges),
	}
	routes.bareToken.headerless, routes.intruder.headerless = true, true
	return routes
}

// route finds the route for a frame, given how far the connection has got with logging in.
func (c *Conn) route(frame []byte) (r *route, flexible bool, err error) {
	t := c.pool.table
	if c.login == nil {
		return t.match(frame, len(frame))
	}
	if c.login.stage == awaitingBareTokens {
		return t.login.bareToken, false, nil
	}
	key, version, err := protocol.PeekAPI(frame)
	switch {
	case err == nil && key == int16(kmsg.SASLHandshake):
		r = t.login.handshake
	case err == nil && key == int16(kmsg.SASLAuthenticate):
		r = t.login.authenticate
	case c.login.stage == loggedIn:
		return t.match(frame, len(frame))
	case err == nil && key == int16(kmsg.ApiVersions):
		r = t.login.versions
	default:
		return t.login.intruder, false, nil
	}
	return t.matchVersion(r, key, version, len(frame))
}

// expired reports whether a call arrived after the login's end, and is not an attempt to renew it.
func (c *Conn) expired(call *Call) bool {
	l := c.login
	return l != nil && l.stage == loggedIn && l.expires != 0 && call.received >= l.expires && call.route != c.pool.table.login.handshake
}

// refuseLogin closes the connection after the failure delay, and after the call's reply if it has one.
func refuseLogin(c *Call, cause error) error {
	c.conn.pipe.Refuse(requestchannel.LoginFailed, cause)
	c.conn.login.exchange = nil
	c.Delay(c.conn.pool.channel.Limits().FailedLoginDelay, func(context.Context, WakeReason) error { return nil })
	return nil
}

func refuseIntruder(_ context.Context, c *Call) error {
	c.NoReply()
	// The frame may be a password sent out of turn, so none of it is logged.
	return refuseLogin(c, errors.New("the listener requires SASL, and the client sent another request before logging in"))
}

func onlyBeforeHandshake(next Handler) Handler {
	return func(ctx context.Context, c *Call) error {
		l, resp := c.conn.login, c.response.(*kmsg.ApiVersionsResponse)
		if l.stage != awaitingHandshake || l.askedAPIs {
			resp.ErrorCode = kerr.IllegalSaslState.Code
			return refuseLogin(c, errors.New("the client sent ApiVersions again, or in the middle of logging in"))
		}
		err := next(ctx, c)
		l.askedAPIs = resp.ErrorCode == 0
		return err
	}
}

func saslHandshake(_ context.Context, c *Call, req *kmsg.SASLHandshakeRequest, resp *kmsg.SASLHandshakeResponse) error {
	l := c.conn.login
	if l == nil || (l.stage == loggedIn && !l.mayRenew(req.Version, c.started)) {
		resp.ErrorCode = kerr.IllegalSaslState.Code
		return nil
	}
	if current := c.conn.pool.settings.Load().SASL[c.conn.Listener()]; current != nil {
		l.config = current
	}
	for _, m := range l.config.Mechanisms {
		resp.SupportedMechanisms = append(resp.SupportedMechanisms, m.Name())
	}
	if l.stage == loggedIn {
		l.stage, l.renewing, l.lastRenewal = awaitingHandshake, true, c.started
	}
	chosen := l.config.mechanism(req.Mechanism)
	switch {
	case l.stage != awaitingHandshake:
		resp.ErrorCode = kerr.IllegalSaslState.Code
		return refuseLogin(c, errors.New("the client sent a second SaslHandshake in the middle of logging in"))
	case chosen < 0:
		resp.ErrorCode = kerr.UnsupportedSaslMechanism.Code
		return refuseLogin(c, fmt.Errorf("the client asked for the mechanism %.40q; the listener offers %v", req.Mechanism, resp.SupportedMechanisms))
	case l.renewing && req.Mechanism != l.mechanism:
		resp.ErrorCode = kerr.UnsupportedSaslMechanism.Code
		return refuseLogin(c, fmt.Errorf("the client tried to change its mechanism from %s to %s", l.mechanism, req.Mechanism))
	}
	l.mechanism, l.exchange, l.tokens, l.stage = req.Mechanism, l.config.Mechanisms[chosen].Start(), 0, awaitingTokens
	if req.Version == 0 {
		l.stage = awaitingBareTokens
	}
	return nil
}

// mayRenew follows KIP-368: only a login with a lifetime is renewed, with handshake v1, and not too often.
func (l *login) mayRenew(version int16, now clock.Instant) bool {
	return l.expires != 0 && version >= 1 && (!l.renewing || now.Sub(l.lastRenewal) >= minReauthInterval)
}

func saslAuthenticate(ctx context.Context, c *Call, req *kmsg.SASLAuthenticateRequest, resp *kmsg.SASLAuthenticateResponse) error {
	l := c.conn.login
	if l == nil || l.stage != awaitingTokens {
		resp.ErrorCode, resp.ErrorMessage = kerr.IllegalSaslState.Code, new("no SASL exchange is in progress")
		if l == nil || l.stage == loggedIn {
			return nil
		}
		return refuseLogin(c, errors.New("the client sent SaslAuthenticate before SaslHandshake"))
	}
	return takeToken(ctx, c, req.SASLAuthBytes, func(reply []byte, err error) error {
		if err != nil {
			resp.ErrorCode = kerr.SaslAuthenticationFailed.Code
			resp.ErrorMessage = new("Authentication failed: invalid credentials for SASL mechanism " + l.mechanism)
			return refuseLogin(c, err)
		}
		resp.SASLAuthBytes = reply
		if l.stage == loggedIn && l.expires != 0 {
			resp.SessionLifetimeMillis = max(l.expires.Sub(clock.Now()).Milliseconds(), 1)
		}
		return nil
	})
}

func saslBareToken(ctx context.Context, c *Call) error {
	return takeToken(ctx, c, c.Body(), func(reply []byte, err error) error {
		if err != nil {
			c.NoReply()
			return refuseLogin(c, err)
		}
		c.reply.BeginBare(len(reply))
		c.reply.Append(reply)
		return nil
	})
}
