package handlers

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/sluice/sluice/internal/clock"
	"github.com/sluice/sluice/requestchannel"
)

const (
	maxLoginTokens = 16

	// maxExchanges is how many tokens a plane has its mechanisms check at once. Others wait their turn.
	maxExchanges = 256
)

type connKey struct{}

// LoginConn returns the connection that is logging in, given the context of an [Exchange] or of a
// check that one calls. It returns nil for any other context. The Conn may be used until the
// Exchange returns.
func LoginConn(ctx context.Context) *Conn {
	c, _ := ctx.Value(connKey{}).(*Conn)
	return c
}

// exchanged is a mechanism's answer to one token.
type exchanged struct {
	reply []byte
	login *Login
}

// takeToken passes one token to the mechanism, off the worker, and logs the connection in if that
// was the last. Answer then gets the token to send back, or the reason to refuse the client.
func takeToken(ctx context.Context, c *Call, token []byte, answer func(reply []byte, err error) error) error {
	conn, l := c.conn, c.conn.login
	l.tokens++
	if l.tokens > maxLoginTokens {
		return answer(nil, fmt.Errorf("%s: the exchange took more than %d tokens", l.mechanism, maxLoginTokens))
	}
	exchange, turns := l.exchange, conn.pool.table.login.turns
	timeout := conn.pool.channel.Limits().LoginTimeout
	if l.renewing && c.started.Sub(l.lastRenewal) > timeout { // its exchange may hold a password that has been revoked
		err := fmt.Errorf("the client did not finish renewing its login in %v", timeout)
		conn.pipe.Refuse(requestchannel.LoginTimeout, err)
		return err
	}
	work := func(ctx context.Context) (result exchanged, err error) {
		ctx, cancel := context.WithTimeout(context.WithValue(ctx, connKey{}, conn), timeout)
		defer cancel()
		select {
		case turns <- struct{}{}:
			defer func() { <-turns }()
		case <-ctx.Done():
			return result, fmt.Errorf("%w: it waited behind %d other logins", ErrCannotCheck, maxExchanges)
		}
		result.reply, result.login, err = exchange(ctx, token)
		if err != nil && ctx.Err() != nil { // a check that was cut short has not found the credentials wrong
			return result, fmt.Errorf("%w: %w", ErrCannotCheck, ctx.Err())
		}
		return result, err
	}
	return Go(ctx, c, work, func(_ context.Context, result exchanged, err error) error {
		if err == nil && result.login != nil {
			err = conn.logIn(result.login)
		}
		if errors.Is(err, ErrCannotCheck) {
			return fmt.Errorf("%s: %w", l.mechanism, err)
		}
		if err != nil {
			return answer(nil, fmt.Errorf("%s: %w", l.mechanism, err))
		}
		return answer(result.reply, nil)
	})
}

func (c *Conn) logIn(result *Login) error {
	l := c.login
	lifetime := time.Duration(math.MaxInt64)
	if l.config.Lifetime > 0 {
		lifetime = l.config.Lifetime
	}
	if !result.Expires.IsZero() {
		lifetime = min(lifetime, time.Until(result.Expires))
	}
	switch {
	case result.User == "":
		return errors.New("the mechanism named no user")
	case lifetime <= 0:
		return fmt.Errorf("the credentials of %.100q have expired", result.User)
	case l.renewing && result.User != l.user:
		return fmt.Errorf("the client tried to change its user from %.100q to %.100q", l.user, result.User)
	}

	before := c.principal
	c.principal, l.claims = Principal{Name: result.User, Mechanism: l.mechanism}, result.Claims
	err := c.mapPrincipal()
	if err == nil && l.renewing && c.principal != before {
		err = fmt.Errorf("the renewal would change the principal from %.100q to %.100q", before.Name, c.principal.Name)
	}
	if err != nil {
		c.principal, l.claims = before, nil
		return err
	}

	l.expires = clock.Now().Add(lifetime)
	if l.expires == clock.Never {
		l.expires = 0
	}
	l.stage, l.user, l.exchange = loggedIn, result.User, nil
	c.quota = nil
	c.pipe.LogIn()
	return nil
}
