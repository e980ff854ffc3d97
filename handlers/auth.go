package handlers

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
)

// SASL makes a listener's clients log in. Until one has, it is answered only ApiVersions and the
// SASL requests, and no route or middleware runs for it. Package sasl has the usual mechanisms.
type SASL struct {
	// Mechanisms are those on offer. There must be at least one.
	Mechanisms []Mechanism

	// Lifetime, if set, is how long a login lasts at most. A client must then authenticate again
	// on the same connection (KIP-368), or is closed on its next request. A login also ends when
	// its credentials expire. A renewal must have the same mechanism and user, and may come once a second.
	Lifetime time.Duration
}

// Mechanism is one way to log in. It must be safe for concurrent use.
type Mechanism interface {
	// Name is what the client asks for, such as "PLAIN".
	Name() string

	// Start begins one attempt to log in.
	Start() Exchange
}

// Exchange is one attempt to log in. It is called with each token from the client, on loan, and
// returns the token to send back, with a Login once the client has proved who it is. An error ends
// the attempt: it is logged, so it must hold no secret, and the client is told only that it failed.
//
// It runs on a goroutine of its own, so it may wait on the network. Its context gives the connection
// to [LoginConn], and ends when the client leaves or after the plane's LoginTimeout. An error after
// that counts as [ErrCannotCheck].
type Exchange func(ctx context.Context, token []byte) (reply []byte, login *Login, err error)

// ErrCannotCheck is what an [Exchange] returns, or wraps, when it cannot tell just now whether the
// credentials are right. The connection is closed with no answer, so the client tries again. Clients
// give up when they are told that a login has failed.
var ErrCannotCheck = errors.New("the credentials cannot be checked just now")

// Login is the result of a successful Exchange.
type Login struct {
	// User becomes the principal's name.
	User string

	// Expires, if set, is when the credentials stop being valid.
	Expires time.Time

	// Claims is whatever else the mechanism has verified, such as a token's scopes, in a type of
	// its choosing. Handlers get it from [Conn.Claims].
	Claims any
}

func (s *SASL) check() error {
	if len(s.Mechanisms) == 0 {
		return errors.New("SASL has no Mechanisms")
	}
	if s.Lifetime < 0 {
		return fmt.Errorf("SASL.Lifetime is %v; it must not be negative", s.Lifetime)
	}
	for i, m := range s.Mechanisms {
		if m == nil {
			return errors.New("SASL has a nil mechanism")
		}
		if s.mechanism(m.Name()) != i {
			return fmt.Errorf("SASL has the mechanism %s twice", m.Name())
		}
	}
	return nil
}

// mechanism returns the index of the named mechanism, or -1.
func (s *SASL) mechanism(name string) int {
	return slices.IndexFunc(s.Mechanisms, func(m Mechanism) bool { return m != nil && m.Name() == name })
}
