package sasl_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/handlers/sasl"
)

const (
	password    = "s3cret"
	awkwardUser = "a,b=2C"
)

func forPasswords(t testing.TB, name string) handlers.Mechanism {
	t.Helper()
	m, err := sasl.ForPasswords(name, map[string]string{"alice": password, awkwardUser: password})
	require.NoError(t, err)
	require.Equal(t, name, m.Name())
	return m
}

// expectUser requires a login as user, or with an empty user a refusal that quotes no secret.
func expectUser(t *testing.T, user string, exchange handlers.Exchange, token string) (reply string) {
	t.Helper()
	answer, login, err := exchange(t.Context(), []byte(token))
	if user == "" {
		require.Error(t, err)
		assert.NotContains(t, err.Error(), password)
		assert.Nil(t, login)
		assert.Empty(t, answer)
	} else {
		require.NoError(t, err)
		require.NotNil(t, login)
		assert.Equal(t, user, login.User)
	}
	return string(answer)
}

// The user that each token logs in, if any.
var (
	plainTokens = map[string]string{
		"\x00alice\x00s3cret":      "alice",
		"alice\x00alice\x00s3cret": "alice",
		"admin\x00alice\x00s3cret": "",
		"\x00alice\x00s3cre":       "",
		"\x00alice\x00s3cret2":     "",
		"\x00alice\x00s3cret\x00":  "",
		"\x00Alice\x00s3cret":      "",
		"\x00alice\x00":            "",
		"\x00\x00s3cret":           "",
		"alice\x00s3cret":          "",
		"":                         "",
	}
	bearerMessages = map[string]string{
		"n,,\x01auth=Bearer s3cret\x01\x01":                  "alice",
		"y,,\x01auth=bearer  s3cret\x01\x01":                 "alice",
		"n,a=alice,\x01auth=Bearer s3cret\x01\x01":           "alice",
		"n,,\x01host=h\x01auth=Bearer s3cret\x01k=v\x01\x01": "alice",
		"n,a=admin,\x01auth=Bearer s3cret\x01\x01":           "",
		"n,,\x01auth=Bearer s3cret2\x01\x01":                 "",
		"n,,\x01auth=Basic s3cret\x01\x01":                   "",
		"n,,\x01auth=Bearer \x01\x01":                        "",
		"n,,\x01auth=Bearer s3cret\x01":                      "",
		"n,,\x01auth=Bearer s3cret\x01s3cret\x01\x01":        "",
		"p=tls-unique,,\x01auth=Bearer s3cret\x01\x01":       "",
		"n,,\x01\x01": "",
		"\x01":        "",
		"":            "",
	}
)

func TestPlain(t *testing.T) {
	m := forPasswords(t, "PLAIN")
	for token, user := range plainTokens {
		t.Run(fmt.Sprintf("%q", token), func(t *testing.T) { assert.Empty(t, expectUser(t, user, m.Start(), token)) })
	}
}

func FuzzPlain(f *testing.F) {
	for token := range plainTokens {
		f.Add(token)
	}
	m := forPasswords(f, "PLAIN")
	f.Fuzz(func(t *testing.T, token string) {
		_, login, err := m.Start()(t.Context(), []byte(token))
		require.NotEqual(t, err == nil, login == nil)
		if login != nil {
			assert.Contains(t, []string{"alice", awkwardUser}, login.User)
			assert.Equal(t, "\x00"+login.User+"\x00"+password, strings.TrimPrefix(token, login.User))
		}
	})
}

var bearer = sasl.OAuthBearer(func(_ context.Context, token string, _ map[string]string) (handlers.Login, error) {
	if token != password {
		return handlers.Login{User: "alice"}, errors.New("bad signature")
	}
	return handlers.Login{User: "alice"}, nil
})

func TestOAuthBearer(t *testing.T) {
	for message, user := range bearerMessages {
		t.Run(fmt.Sprintf("%q", message), func(t *testing.T) { assert.Empty(t, expectUser(t, user, bearer.Start(), message)) })
	}
}

func TestOAuthBearerPassesOnExtensionsAndExpiry(t *testing.T) {
	want := handlers.Login{User: awkwardUser, Expires: time.Unix(2e9, 0)}
	m := sasl.OAuthBearer(func(_ context.Context, token string, extensions map[string]string) (handlers.Login, error) {
		assert.Equal(t, "a.b.c==", token)
		assert.Equal(t, map[string]string{"cluster": "x=y", "empty": ""}, extensions)
		return want, nil
	})
	_, login, err := m.Start()(t.Context(), []byte("n,a=a=2Cb=3D2C,\x01auth=Bearer a.b.c==\x01cluster=x=y\x01empty=\x01\x01"))
	require.NoError(t, err)
	assert.Equal(t, &want, login)
}

func TestOAuthBearerBoundsItsExtensions(t *testing.T) {
	for count, user := range map[int]string{64: "alice", 65: ""} {
		expectUser(t, user, bearer.Start(), "n,,\x01auth=Bearer s3cret"+strings.Repeat("\x01k=v", count)+"\x01\x01")
	}
}

func FuzzOAuthBearer(f *testing.F) {
	for message := range bearerMessages {
		f.Add(message)
	}
	f.Fuzz(func(t *testing.T, message string) {
		_, login, err := bearer.Start()(t.Context(), []byte(message))
		require.NotEqual(t, err == nil, login == nil)
		if login != nil {
			assert.Regexp(t, "(?s)^[ny],.*\x01auth=(?i:bearer) [^\x01]*s3cret.*\x01\x01$", message)
		} else {
			assert.NotContains(t, err.Error(), password)
		}
	})
}

func TestForPasswordsExplainsMistakes(t *testing.T) {
	_, err := sasl.ForPasswords("GSSAPI", nil)
	require.ErrorContains(t, err, "GSSAPI")
	_, err = sasl.ForPasswords("PLAIN", map[string]string{"alice": ""})
	require.ErrorContains(t, err, "alice")
	_, err = sasl.ForPasswords("PLAIN", map[string]string{"": password})
	require.ErrorContains(t, err, "empty name")
	assert.NotContains(t, err.Error(), password)
}
