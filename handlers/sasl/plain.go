// Package sasl provides the mechanisms PLAIN, SCRAM-SHA-256, SCRAM-SHA-512 and OAUTHBEARER, for a
// listener's [handlers.SASL]. To a client, an unknown user looks just like a wrong password.
//
// Use [ForPasswords] for a fixed set of users, and [Plain], [Scram] or [OAuthBearer] to check them
// with a function of your own. A server that is configured by package settings needs neither.
package sasl

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/sluice/sluice/handlers"
)

type mechanism struct {
	name  string
	start func() handlers.Exchange
}

func (m *mechanism) Name() string             { return m.name }
func (m *mechanism) Start() handlers.Exchange { return m.start() }

var errImpersonation = errors.New("the client asked to act as another user")

func errWrongPassword(user string) error {
	return fmt.Errorf("user %.100q is unknown or gave a wrong password", user)
}

// Plain returns PLAIN (RFC 4616), which sends the password as it is and so belongs behind TLS.
// Check should take the same time whether or not the user exists. It may wait on the network, and
// [handlers.LoginConn] gives it the connection.
func Plain(check func(ctx context.Context, user, password string) bool) handlers.Mechanism {
	var exchange handlers.Exchange = func(ctx context.Context, token []byte) ([]byte, *handlers.Login, error) {
		fields := strings.SplitN(string(token), "\x00", 4)
		if len(fields) != 3 || fields[1] == "" || fields[2] == "" {
			return nil, nil, errors.New("the token does not hold a user and a password")
		}
		actAs, user, password := fields[0], strings.Clone(fields[1]), fields[2]
		if actAs != "" && actAs != user {
			return nil, nil, errImpersonation
		}
		if !check(ctx, user, password) {
			return nil, nil, errWrongPassword(user)
		}
		return nil, &handlers.Login{User: user}, nil
	}
	return &mechanism{"PLAIN", func() handlers.Exchange { return exchange }}
}
