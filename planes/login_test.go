package planes_test

import (
	"context"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	franzsasl "github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/oauth"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/handlers/sasl"
	"github.com/sluice/sluice/internal/testcert"
	"github.com/sluice/sluice/planes"
)

// Every secret, right or wrong, contains secretMark, so that one search finds a leak.
const (
	secretMark  = "s3cret"
	rightSecret = secretMark + "-right"
	wrongSecret = secretMark + "-wrong"
	staleToken  = secretMark + "-stale"
	briefToken  = secretMark + "-brief"
	briefLife   = 300 * time.Millisecond
)

var mechanismNames = []string{"PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER"}

// allMechanisms know alice and bob. A bearer token is "user:secret".
var allMechanisms = sync.OnceValue(func() (all []handlers.Mechanism) {
	for _, name := range mechanismNames[:3] {
		m, err := sasl.ForPasswords(name, map[string]string{"alice": rightSecret, "bob": rightSecret})
		if err != nil {
			panic(err)
		}
		all = append(all, m)
	}
	return append(all, sasl.OAuthBearer(func(_ context.Context, token string, _ map[string]string) (handlers.Login, error) {
		switch token {
		case "alice:" + rightSecret:
			return handlers.Login{User: "alice"}, nil
		case "alice:" + briefToken:
			return handlers.Login{User: "alice", Expires: time.Now().Add(briefLife)}, nil
		case "alice:" + staleToken:
			return handlers.Login{User: "alice", Expires: time.Now().Add(-time.Second)}, nil
		}
		return handlers.Login{}, errors.New("bad signature")
	}))
})

func credentials(mechanism, user, secret string) franzsasl.Mechanism {
	switch mechanism {
	case "SCRAM-SHA-256":
		return scram.Auth{User: user, Pass: secret}.AsSha256Mechanism()
	case "SCRAM-SHA-512":
		return scram.Auth{User: user, Pass: secret}.AsSha512Mechanism()
	case "OAUTHBEARER":
		return oauth.Auth{Token: user + ":" + secret}.AsMechanism()
	}
	return plain.Auth{User: user, Pass: secret}.AsMechanism()
}

func plainAs(user string) franzsasl.Mechanism { return credentials("PLAIN", user, rightSecret) }

type loginServer struct {
	*frontEnd
	reached atomic.Int64 // calls that got as far as middleware
}

// serveLogin offers every mechanism, and fails the test if a secret gets into either log.
func serveLogin(t *testing.T, lifetime time.Duration, limits planes.Limits) *loginServer {
	t.Helper()
	s, mux, requestLog := new(loginServer), frontEndMux(emptyMetadata()), new(logText)
	mux.Use(func(next handlers.Handler) handlers.Handler {
		return func(ctx context.Context, c *handlers.Call) error {
			s.reached.Add(1)
			return next(ctx, c)
		}
	})
	t.Cleanup(func() { assert.NotContains(t, s.log.String()+requestLog.String(), secretMark) })
	logger := slog.New(slog.NewJSONHandler(requestLog, &slog.HandlerOptions{Level: slog.LevelDebug}))
	s.frontEnd = serveFrontEnd(t, planes.Config{
		Observers: []func(handlers.Outcome){handlers.LogRequests(logger, 0)},
		Data: planes.Plane{Mux: mux, Limits: limits, Listeners: []planes.Listener{
			{SASL: &handlers.SASL{Mechanisms: allMechanisms(), Lifetime: lifetime}},
		}},
	})
	return s
}

// expectRefused requires w to be closed as the server's only failed login, with nothing let through.
func (s *loginServer) expectRefused(w *wire) {
	s.t.Helper()
	w.expectCut()
	s.awaitCloses("login_failed", 1)
	s.awaitEmpty()
	assert.Zero(s.t, s.reached.Load(), "calls that reached middleware")
	assert.EqualValues(s.t, 1, s.Snapshot().Data.FailedLogins)
}

var noFailureDelay = planes.Limits{FailedLoginDelay: -1}

func (w *wire) saslHandshake(version int16, mechanism string) *kmsg.SASLHandshakeResponse {
	w.t.Helper()
	return roundTrip(w, &kmsg.SASLHandshakeRequest{Version: version, Mechanism: mechanism})
}

func (w *wire) saslAuthenticate(token []byte) *kmsg.SASLAuthenticateResponse {
	w.t.Helper()
	return roundTrip(w, &kmsg.SASLAuthenticateRequest{Version: 2, SASLAuthBytes: token})
}

// bareToken is saslAuthenticate after handshake v0, where a failure is only a close.
func (w *wire) bareToken(token []byte) *kmsg.SASLAuthenticateResponse {
	w.t.Helper()
	w.send(prefixed(token))
	var length uint32
	if err := binary.Read(w, binary.BigEndian, &length); err != nil {
		require.ErrorIs(w.t, err, io.EOF)
		return &kmsg.SASLAuthenticateResponse{ErrorCode: kerr.SaslAuthenticationFailed.Code}
	}
	resp := &kmsg.SASLAuthenticateResponse{SASLAuthBytes: make([]byte, length)}
	_, err := io.ReadFull(w, resp.SASLAuthBytes)
	require.NoError(w.t, err)
	return resp
}

// tryLogin returns the server's last answer, and how many tokens it took to get there.
func (w *wire) tryLogin(handshake int16, m franzsasl.Mechanism) (last *kmsg.SASLAuthenticateResponse, tokens int) {
	w.t.Helper()
	require.Zero(w.t, w.saslHandshake(handshake, m.Name()).ErrorCode)
	exchange, token, err := m.Authenticate(context.Background(), "localhost")
	require.NoError(w.t, err)
	for done := false; !done; {
		last = []func([]byte) *kmsg.SASLAuthenticateResponse{w.bareToken, w.saslAuthenticate}[handshake](token)
		if tokens++; last.ErrorCode != 0 {
			break
		}
		done, token, err = exchange.Challenge(last.SASLAuthBytes)
		require.NoError(w.t, err)
	}
	return last, tokens
}

// logIn returns the lifetime that the server announced.
func (w *wire) logIn(handshake int16, m franzsasl.Mechanism) time.Duration {
	w.t.Helper()
	last, _ := w.tryLogin(handshake, m)
	require.Zero(w.t, last.ErrorCode)
	return time.Duration(last.SessionLifetimeMillis) * time.Millisecond
}

func forEachLogin(t *testing.T, test func(t *testing.T, mechanism string, handshake int16)) {
	for _, mechanism := range mechanismNames {
		for handshake := range int16(2) {
			t.Run(fmt.Sprintf("%s/v%d", mechanism, handshake), func(t *testing.T) { test(t, mechanism, handshake) })
		}
	}
}

func TestLoginWithEachMechanismAndHandshake(t *testing.T) {
	forEachLogin(t, func(t *testing.T, mechanism string, handshake int16) {
		srv := serveLogin(t, 0, planes.Limits{})
		w := srv.dial()
		assert.Zero(t, w.logIn(handshake, credentials(mechanism, "alice", rightSecret)), "the lifetime")
		assert.Zero(t, srv.reached.Load())
		assert.Equal(t, fmt.Sprintf("alice by %q on data", mechanism), w.query(principalKey))
		assert.EqualValues(t, 1, srv.reached.Load())
		assert.EqualValues(t, 1, srv.Snapshot().Data.Logins)
	})
}

func TestFranzGoLogsInOverTLS(t *testing.T) {
	ca := testcert.NewCA(t)
	srv := serveListener(t, planes.Listener{TLS: ca.ServerConfig(t), SASL: &handlers.SASL{Mechanisms: allMechanisms()}}, noFailureDelay, emptyMetadata())
	for _, mechanism := range mechanismNames {
		askWith := func(secret string) error {
			return srv.franz(kgo.DialTLSConfig(ca.ClientConfig()), kgo.SASL(credentials(mechanism, "alice", secret)))()
		}
		require.NoError(t, askWith(rightSecret), mechanism)
		require.ErrorIs(t, askWith(wrongSecret), kerr.SaslAuthenticationFailed, mechanism)
	}
}

func TestCertificateDoesNotStandInForALogin(t *testing.T) {
	ca := testcert.NewCA(t)
	mutual := ca.ServerConfig(t)
	mutual.ClientAuth = tls.RequireAndVerifyClientCert
	srv := serveFrontEnd(t, planes.Config{Control: &planes.Plane{Listeners: []planes.Listener{
		{TLS: mutual, SASL: &handlers.SASL{Mechanisms: allMechanisms()}},
	}}})
	client := ca.ClientConfig(ca.Client(t, "orders"))
	w := srv.dialListener("control").secured(client)
	w.send(request(echoKey, 1, ""))
	w.expectEOF()

	w = srv.dialListener("control").secured(client)
	w.logIn(1, plainAs("bob"))
	assert.Equal(t, `bob by "PLAIN" on control`, w.query(principalKey))
}

func TestUnknownUserIsRefusedJustLikeAWrongPassword(t *testing.T) {
	forEachLogin(t, func(t *testing.T, mechanism string, handshake int16) {
		attempt := func(user, secret string) []any {
			srv := serveLogin(t, 0, noFailureDelay)
			w := srv.dial()
			last, tokens := w.tryLogin(handshake, credentials(mechanism, user, secret))
			assert.Equal(t, kerr.SaslAuthenticationFailed.Code, last.ErrorCode)
			_, _ = w.Write(request(echoKey, 1, ""))
			srv.expectRefused(w)
			return []any{last, tokens}
		}
		assert.Equal(t, attempt("alice", wrongSecret), attempt("mallory", rightSecret))
	})
}

func TestExpiredTokenIsRefused(t *testing.T) {
	for handshake := range int16(2) {
		srv := serveLogin(t, never, noFailureDelay)
		w := srv.dial()
		last, _ := w.tryLogin(handshake, credentials("OAUTHBEARER", "alice", staleToken))
		assert.Equal(t, kerr.SaslAuthenticationFailed.Code, last.ErrorCode)
		srv.expectRefused(w)
	}
}

func plainToken(user, secret string) []byte { return []byte("\x00" + user + "\x00" + secret) }

func TestNothingOutOfTurnGetsPastTheLogin(t *testing.T) {
	illegal := kerr.IllegalSaslState.Code
	metadata := encoded(&kmsg.MetadataRequest{Version: 4}, 1)
	for name, misstep := range map[string]func(t *testing.T, w *wire){
		"a request first":   func(_ *testing.T, w *wire) { w.send(metadata) },
		"acks=0 first":      func(_ *testing.T, w *wire) { w.send(produceFrame(9, 0, 1, "t")) },
		"an empty frame":    func(_ *testing.T, w *wire) { w.send(prefixed()) },
		"a bare password":   func(_ *testing.T, w *wire) { w.send(prefixed([]byte(rightSecret))) },
		"a negative length": func(_ *testing.T, w *wire) { w.send([]byte{0xff, 0xff, 0xff, 0xff}) },
		"a token before the handshake": func(t *testing.T, w *wire) {
			assert.Equal(t, illegal, w.saslAuthenticate(plainToken("alice", rightSecret)).ErrorCode)
		},
		"an unknown mechanism": func(t *testing.T, w *wire) {
			resp := w.saslHandshake(1, "GSSAPI")
			assert.Equal(t, kerr.UnsupportedSaslMechanism.Code, resp.ErrorCode)
			assert.Equal(t, mechanismNames, resp.SupportedMechanisms)
		},
		"a second handshake": func(t *testing.T, w *wire) {
			w.saslHandshake(1, "PLAIN")
			assert.Equal(t, illegal, w.saslHandshake(1, "PLAIN").ErrorCode)
		},
		"ApiVersions twice": func(t *testing.T, w *wire) {
			askVersions(w, 0, "", "")
			assert.Equal(t, illegal, askVersions(w, 0, "", "").ErrorCode)
		},
		"ApiVersions after the handshake": func(t *testing.T, w *wire) {
			w.saslHandshake(1, "PLAIN")
			assert.Equal(t, illegal, askVersions(w, 0, "", "").ErrorCode)
		},
		"a request after handshake v0": func(_ *testing.T, w *wire) {
			w.saslHandshake(0, "PLAIN")
			w.send(metadata)
		},
		"a request after handshake v1": func(_ *testing.T, w *wire) {
			w.saslHandshake(1, "PLAIN")
			w.send(metadata)
		},
		"a request halfway through SCRAM": func(t *testing.T, w *wire) {
			w.saslHandshake(1, "SCRAM-SHA-256")
			assert.Zero(t, w.saslAuthenticate([]byte("n,,n=alice,r=nonce")).ErrorCode)
			w.send(metadata)
		},
		"an empty token": func(t *testing.T, w *wire) {
			w.saslHandshake(1, "PLAIN")
			assert.Equal(t, kerr.SaslAuthenticationFailed.Code, w.saslAuthenticate(nil).ErrorCode)
		},
		"a second guess behind a wrong one": func(_ *testing.T, w *wire) {
			w.saslHandshake(0, "PLAIN")
			w.send(prefixed(plainToken("alice", wrongSecret)), prefixed(plainToken("alice", rightSecret)), metadata)
		},
	} {
		t.Run(name, func(t *testing.T) {
			srv := serveLogin(t, 0, noFailureDelay)
			w := srv.dial()
			misstep(t, w)
			srv.expectRefused(w)
			assert.Zero(t, srv.Snapshot().Data.Logins)
		})
	}
}

func TestWholeLoginAndRequestsMayBePipelined(t *testing.T) {
	w := serveLogin(t, 0, planes.Limits{}).dial()
	w.send(encoded(&kmsg.ApiVersionsRequest{}, 1),
		encoded(&kmsg.SASLHandshakeRequest{Version: 1, Mechanism: "PLAIN"}, 2),
		encoded(&kmsg.SASLAuthenticateRequest{SASLAuthBytes: plainToken("bob", rightSecret)}, 3),
		request(principalKey, 4, ""))
	w.expectReplies(1, 3)
	assert.Equal(t, `bob by "PLAIN" on data`, string(w.reply(4)))
}

func TestAPIVersionsBeforeLoginMayBeRetriedAndListsEverything(t *testing.T) {
	srv := serveLogin(t, 0, planes.Limits{})
	w := srv.dial()
	assert.Equal(t, kerr.UnsupportedVersion.Code, roundTrip(w, &kmsg.ApiVersionsRequest{Version: 99}).ErrorCode)
	assert.Equal(t, kerr.InvalidRequest.Code, askVersions(w, 3, "", "").ErrorCode)
	before := rangesOf(askVersions(w, 3, "test", "1.0"))
	assert.Subset(t, before, versionRanges{3: {0, 12}, 17: {0, 1}, 36: {0, 2}})
	assert.Zero(t, srv.reached.Load())
	w.logIn(1, plainAs("alice"))
	assert.Equal(t, before, rangesOf(askVersions(w, 3, "test", "1.0")))
}

func TestNeedlessSASLRequestsGetAnErrorAndTheConnectionStays(t *testing.T) {
	loggedIn := serveLogin(t, 0, planes.Limits{}).dial()
	loggedIn.logIn(1, plainAs("alice"))
	for _, w := range []*wire{loggedIn, serveFrontEnd(t, planes.Config{}).dial()} {
		principal := w.query(principalKey)
		assert.Equal(t, kerr.IllegalSaslState.Code, w.saslHandshake(1, "PLAIN").ErrorCode)
		assert.Equal(t, kerr.IllegalSaslState.Code, w.saslAuthenticate(plainToken("bob", rightSecret)).ErrorCode)
		assert.Equal(t, principal, w.query(principalKey))
	}
}

func TestFailedLoginIsAnsweredLate(t *testing.T) {
	t.Parallel()
	const delay = 200 * time.Millisecond
	for handshake := range int16(2) {
		srv := serveLogin(t, 0, planes.Limits{FailedLoginDelay: delay})
		w, began := srv.dial(), time.Now()
		w.tryLogin(handshake, credentials("PLAIN", "alice", wrongSecret))
		assert.GreaterOrEqual(t, time.Since(began), delay)
		srv.expectRefused(w)
	}
}

func TestFailureDelayHoldsNoWorker(t *testing.T) {
	srv := serveLogin(t, 0, planes.Limits{Workers: 1, FailedLoginDelay: never})
	srv.dial().send(request(echoKey, 1, ""))
	srv.await("the refusal is held back", func(p planes.PlaneStats) bool { return p.ParkedCalls == 1 })
	w := srv.dial()
	w.logIn(1, plainAs("alice"))
	w.expectServed()
}

func TestLoginDeadlineClosesOnlyThoseNotLoggedIn(t *testing.T) {
	t.Parallel()
	srv := serveLogin(t, 0, planes.Limits{})
	loggedIn, silent, halfway := srv.dial(), srv.dial(), srv.dial()
	loggedIn.logIn(1, plainAs("alice"))
	halfway.saslHandshake(1, "PLAIN")
	srv.change(func(cfg *planes.Config) { cfg.Data.Limits.LoginTimeout = 200 * time.Millisecond })
	silent.expectCut()
	halfway.expectCut()
	srv.awaitCloses("login_timeout", 2)
	loggedIn.expectServed()
	assert.EqualValues(t, 2, srv.Snapshot().Data.FailedLogins)
}

func TestSizeCapHoldsUntilLogin(t *testing.T) {
	const most = 1024
	srv := serveLogin(t, 0, planes.Limits{MaxLoginBytes: most})
	w := srv.dial()
	w.send(binary.BigEndian.AppendUint32(nil, most+1))
	srv.expectRefused(w)

	w = srv.dial()
	w.logIn(1, plainAs("alice"))
	w.send(request(echoKey, 1, strings.Repeat("x", 100*most)))
	assert.Len(t, w.reply(1), 100*most)
}

func TestExpiredLoginIsCutOnItsNextRequest(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		lifetime time.Duration
		login    franzsasl.Mechanism
	}{
		"lifetime":              {briefLife, plainAs("alice")},
		"token":                 {0, credentials("OAUTHBEARER", "alice", briefToken)},
		"token within lifetime": {never, credentials("OAUTHBEARER", "alice", briefToken)},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			srv := serveLogin(t, c.lifetime, planes.Limits{})
			bare, framed := srv.dial(), srv.dial()
			bare.logIn(0, c.login)
			announced := framed.logIn(1, c.login)
			assert.Positive(t, announced)
			assert.LessOrEqual(t, announced, briefLife)
			time.Sleep(briefLife) // expiry is the passing of time, and no event marks it
			assert.Equal(t, 2, srv.Snapshot().Data.Connections)
			for _, w := range []*wire{bare, framed} {
				w.send(request(echoKey, 1, ""))
				w.expectEOF()
			}
			srv.awaitCloses("login_expired", 2)
			assert.Zero(t, srv.reached.Load())
		})
	}
}

func TestExpiredLoginMayBeRenewedButNotTooOften(t *testing.T) {
	t.Parallel()
	w := serveLogin(t, never, planes.Limits{}).dial()
	w.logIn(1, credentials("OAUTHBEARER", "alice", briefToken))
	time.Sleep(briefLife)
	assert.Equal(t, kerr.IllegalSaslState.Code, w.saslHandshake(0, "OAUTHBEARER").ErrorCode)
	began := time.Now()
	assert.Greater(t, w.logIn(1, credentials("OAUTHBEARER", "alice", rightSecret)), never/2)
	w.expectServed()
	require.Eventually(t, func() bool { return w.saslHandshake(1, "OAUTHBEARER").ErrorCode == 0 }, patience, 50*time.Millisecond)
	assert.GreaterOrEqual(t, time.Since(began), time.Second)
}

func TestFailedRenewalEndsTheLogin(t *testing.T) {
	failWith := func(m franzsasl.Mechanism) func(*testing.T, *wire) {
		return func(t *testing.T, w *wire) {
			last, _ := w.tryLogin(1, m)
			assert.Equal(t, kerr.SaslAuthenticationFailed.Code, last.ErrorCode)
		}
	}
	for name, renew := range map[string]func(*testing.T, *wire){
		"wrong password": failWith(credentials("PLAIN", "alice", wrongSecret)),
		"another user":   failWith(plainAs("bob")),
		"another mechanism": func(t *testing.T, w *wire) {
			assert.Equal(t, kerr.UnsupportedSaslMechanism.Code, w.saslHandshake(1, "SCRAM-SHA-256").ErrorCode)
		},
		"left unfinished": func(t *testing.T, w *wire) { assert.Zero(t, w.saslHandshake(1, "PLAIN").ErrorCode) },
	} {
		t.Run(name, func(t *testing.T) {
			srv := serveLogin(t, never, noFailureDelay)
			w := srv.dial()
			w.logIn(1, plainAs("alice"))
			renew(t, w)
			_, _ = w.Write(request(echoKey, 1, ""))
			srv.expectRefused(w)
		})
	}
}

func TestFranzGoAuthenticatesAgainOnOneConnection(t *testing.T) {
	t.Parallel()
	srv := serveLogin(t, 2200*time.Millisecond, planes.Limits{}) // franz-go renews a second early
	var asks []func() error
	for _, mechanism := range mechanismNames {
		asks = append(asks, srv.franz(kgo.SASL(credentials(mechanism, "alice", rightSecret))))
	}
	pace := time.Tick(20 * time.Millisecond)
	for deadline := time.Now().Add(patience); srv.Snapshot().Data.Logins < int64(3*len(asks)); <-pace {
		require.True(t, time.Now().Before(deadline), "each client renews twice")
		for _, ask := range asks {
			require.NoError(t, ask())
		}
	}
	assert.EqualValues(t, len(asks), srv.Snapshot().Data.Accepted)
}

func TestChangedPasswordsApplyToLoginsAndRenewals(t *testing.T) {
	srv := serveLogin(t, never, noFailureDelay)
	old := srv.dial()
	old.logIn(1, plainAs("alice"))
	onlyCarol, err := sasl.ForPasswords("PLAIN", map[string]string{"carol": rightSecret})
	require.NoError(t, err)
	srv.change(func(cfg *planes.Config) {
		cfg.Data.Listeners[0].SASL = &handlers.SASL{Mechanisms: []handlers.Mechanism{onlyCarol}}
	})
	srv.dial().logIn(1, plainAs("carol"))
	old.expectServed()
	for _, w := range []*wire{srv.dial(), old} {
		last, _ := w.tryLogin(1, plainAs("alice"))
		assert.Equal(t, kerr.SaslAuthenticationFailed.Code, last.ErrorCode)
	}
}

type ownMechanism handlers.Exchange

func (ownMechanism) Name() string               { return "OWN" }
func (m ownMechanism) Start() handlers.Exchange { return handlers.Exchange(m) }

func TestOwnMechanism(t *testing.T) {
	own := ownMechanism(func(_ context.Context, token []byte) ([]byte, *handlers.Login, error) {
		if user, done := strings.CutPrefix(string(token), "I am "); done {
			return nil, &handlers.Login{User: user}, nil
		}
		if string(token) == "panic" {
			panic("a fault in the mechanism")
		}
		return []byte("who?"), nil, nil
	})
	srv := serveListener(t, planes.Listener{SASL: &handlers.SASL{Mechanisms: []handlers.Mechanism{own}}}, noFailureDelay)
	begin := func(handshake int16) *wire {
		w := srv.dial()
		require.Zero(t, w.saslHandshake(handshake, "OWN").ErrorCode)
		return w
	}

	w := begin(0)
	assert.Equal(t, "who?", string(w.bareToken(nil).SASLAuthBytes))
	assert.Zero(t, w.bareToken([]byte("I am dave")).ErrorCode)
	assert.Equal(t, `dave by "OWN" on data`, w.query(principalKey))

	assert.NotZero(t, begin(1).saslAuthenticate([]byte("I am ")).ErrorCode, "a login without a user")
	assert.NotZero(t, begin(0).bareToken([]byte("panic")).ErrorCode)

	endless, rounds := begin(1), 0
	for rounds < 100 && endless.saslAuthenticate(nil).ErrorCode == 0 {
		rounds++
	}
	assert.Equal(t, 16, rounds)
}
