package client

import (
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	maxLoginTokens = 16

	// minRenewalInterval is how often a server lets a connection log in again.
	minRenewalInterval = time.Second
)

// logIn authenticates, for the first time or again (KIP-368). Nothing else may be written meanwhile.
func (c *Conn) logIn(ctx context.Context) error {
	ctx, stop := context.WithCancel(ctx) // a mechanism may wait for its credentials, which no socket interrupts
	defer stop()
	c.mu.Lock()
	c.stopLogin = stop
	c.mu.Unlock()

	mechanism, started := c.dialer.SASL(), time.Now()
	resp, err := c.loginStep(&kmsg.SASLHandshakeRequest{Version: 1, Mechanism: mechanism.Name()})
	if err != nil {
		return err
	}
	handshake := resp.(*kmsg.SASLHandshakeResponse)
	if err := kerr.ErrorForCode(handshake.ErrorCode); err != nil {
		offered := handshake.SupportedMechanisms
		return fmt.Errorf("cannot log in with %s where %.200q is offered: %w", mechanism.Name(), offered, err)
	}
	accepted := time.Now()

	session, token, err := mechanism.Authenticate(ctx, c.addr)
	if err != nil {
		return err
	}
	for range maxLoginTokens {
		resp, err := c.loginStep(&kmsg.SASLAuthenticateRequest{Version: 1, SASLAuthBytes: token})
		if err != nil {
			return err
		}
		answer := resp.(*kmsg.SASLAuthenticateResponse)
		if err := kerr.ErrorForCode(answer.ErrorCode); err != nil {
			return fmt.Errorf("cannot log in with %s: %w", mechanism.Name(), err)
		}
		var done bool
		done, token, err = session.Challenge(answer.SASLAuthBytes)
		if err != nil {
			return fmt.Errorf("cannot log in with %s: %w", mechanism.Name(), err)
		}
		if done && len(token) == 0 {
			c.renewAt = renewalTime(started, accepted, time.Duration(answer.SessionLifetimeMillis)*time.Millisecond)
			return nil
		}
	}
	return fmt.Errorf("%s did not finish in %d tokens", mechanism.Name(), maxLoginTokens)
}

func (c *Conn) loginStep(req kmsg.Request) (kmsg.Response, error) {
	p := c.typed(req)
	if err := c.write(p); err != nil {
		return nil, err
	}
	if err := c.await(p); err != nil {
		return nil, err
	}
	return p.decode()
}

// renewalTime leaves a quarter of the lifetime for a request to reach the server.
func renewalTime(started, accepted time.Time, lifetime time.Duration) time.Time {
	if lifetime <= 0 {
		return time.Time{}
	}
	due, allowed := started.Add(lifetime/4*3), accepted.Add(minRenewalInterval)
	if due.Before(allowed) {
		return allowed
	}
	return due
}
