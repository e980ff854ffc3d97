package sasl

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/sluice/sluice/handlers"
)

// OAuthBearer returns OAUTHBEARER (RFC 7628). Validate is given the bearer token and the client's
// extensions (KIP-342), which nothing vouches for, and returns whose token it is, when it expires and
// any claims that handlers need. It may wait on the network, and [handlers.LoginConn] gives it the
// connection. Its error is logged, so it must not quote the token.
func OAuthBearer(validate func(ctx context.Context, token string, extensions map[string]string) (handlers.Login, error)) handlers.Mechanism {
	return &mechanism{"OAUTHBEARER", func() handlers.Exchange {
		return func(ctx context.Context, message []byte) ([]byte, *handlers.Login, error) {
			actAs, token, extensions, err := parseBearer(string(message))
			if err != nil {
				return nil, nil, err
			}
			login, err := validate(ctx, token, extensions)
			if err != nil {
				return nil, nil, fmt.Errorf("the token was refused: %w", err)
			}
			if actAs != "" && actAs != login.User {
				return nil, nil, errImpersonation
			}
			return nil, &login, nil
		}
	}}
}

const maxExtensions = 64

// parseBearer reads "n,a=user,^Aauth=Bearer token^Akey=value^A^A".
func parseBearer(message string) (actAs, token string, extensions map[string]string, err error) {
	errMalformed := errors.New("the message is malformed")
	pairs, terminated := strings.CutSuffix(message, "\x01\x01")
	fields := strings.SplitN(pairs, "\x01", maxExtensions+3)
	header := strings.SplitN(fields[0], ",", 4)
	if !terminated || len(header) != 3 || (header[0] != "n" && header[0] != "y") {
		return "", "", nil, errMalformed
	}
	if len(fields) > maxExtensions+2 {
		return "", "", nil, fmt.Errorf("the message has more than %d extensions", maxExtensions)
	}
	extensions = make(map[string]string)
	for _, field := range fields[1:] {
		key, value, ok := strings.Cut(field, "=")
		if !ok {
			return "", "", nil, errMalformed
		}
		extensions[key] = value
	}
	scheme, token, _ := strings.Cut(extensions["auth"], " ")
	delete(extensions, "auth")
	if token = strings.TrimSpace(token); !strings.EqualFold(scheme, "Bearer") || token == "" {
		return "", "", nil, errors.New("the message has no bearer token")
	}
	return unescapeName.Replace(strings.TrimPrefix(header[1], "a=")), token, extensions, nil
}
