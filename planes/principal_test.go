package planes_test

import (
	"context"
	"crypto/tls"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl/oauth"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/handlers/sasl"
	"github.com/sluice/sluice/internal/testcert"
	"github.com/sluice/sluice/planes"
)

func offering(m handlers.Mechanism) *handlers.SASL {
	return &handlers.SASL{Mechanisms: []handlers.Mechanism{m}, Lifetime: never}
}

// stalledChecks is a PLAIN whose checks wait until the gate opens or their context ends.
func stalledChecks(g *gate, checks chan<- context.Context) *handlers.SASL {
	return offering(sasl.Plain(func(ctx context.Context, _, _ string) bool {
		checks <- ctx
		select {
		case <-g.opened.Done():
			return true
		case <-ctx.Done():
			return false
		}
	}))
}

func (w *wire) beginPlainLogin() {
	w.saslHandshake(1, "PLAIN")
	w.send(encoded(&kmsg.SASLAuthenticateRequest{SASLAuthBytes: plainToken("alice", rightSecret)}, 1))
}

func TestSlowLoginsHoldNoWorkerAndSeeTheirConnections(t *testing.T) {
	g, checks := newGate(t), make(chan context.Context, 8)
	srv := serveFrontEnd(t, planes.Config{Data: planes.Plane{
		Limits:    planes.Limits{Workers: 1},
		Listeners: []planes.Listener{{SASL: stalledChecks(g, checks)}, {Name: "open"}},
	}})
	var clients []*wire
	for range 8 {
		w := srv.dial()
		w.beginPlainLogin()
		conn := handlers.LoginConn(receive(t, checks))
		assert.Equal(t, w.LocalAddr().String()+" on data", conn.RemoteAddr().String()+" on "+conn.Listener())
		clients = append(clients, w)
	}
	srv.dialListener("open").expectServed()
	g.open()
	for _, w := range clients {
		w.reply(1)
		assert.Equal(t, `alice by "PLAIN" on data`, w.query(principalKey))
	}
	assert.Nil(t, handlers.LoginConn(t.Context()))
}

func TestSlowLoginEndsWithItsClientOrAtTheLoginDeadline(t *testing.T) {
	checks := make(chan context.Context, 1)
	srv := serveListener(t, planes.Listener{SASL: stalledChecks(newGate(t), checks)}, planes.Limits{LoginTimeout: never})
	leaving, staying := srv.dial(), srv.dial()
	leaving.beginPlainLogin()
	check := receive(t, checks)
	leaving.reset()
	receive(t, check.Done())
	staying.beginPlainLogin()
	check = receive(t, checks)
	srv.change(func(cfg *planes.Config) { cfg.Data.Limits.LoginTimeout = shortDeadline })
	receive(t, check.Done())
	srv.awaitCloses("login_timeout", 1)
	srv.awaitEmpty()
}

// A client that is told that its password is wrong gives up, where one that is cut off tries again.
func TestRenewalWhoseCheckRunsOutOfTimeIsNotAnswered(t *testing.T) {
	var loggedIn atomic.Bool
	check := func(ctx context.Context, _, _ string) bool {
		if loggedIn.Swap(true) {
			<-ctx.Done()
		}
		return ctx.Err() == nil
	}
	srv := serveListener(t, planes.Listener{SASL: offering(sasl.Plain(check))}, noFailureDelay)
	w := srv.dial()
	w.logIn(1, plainAs("alice"))
	srv.change(func(cfg *planes.Config) { cfg.Data.Limits.LoginTimeout = shortDeadline })
	w.beginPlainLogin()
	w.expectEOF()
}

// Otherwise a client could begin one, lose its password, and finish against the old one whenever it liked.
func TestRenewalMustFinishWithinTheLoginTimeout(t *testing.T) {
	srv := serveLogin(t, never, noFailureDelay)
	w := srv.dial()
	w.logIn(1, plainAs("alice"))
	w.saslHandshake(1, "PLAIN")
	srv.change(func(cfg *planes.Config) { cfg.Data.Limits.LoginTimeout = shortDeadline })
	time.Sleep(shortDeadline)
	w.send(encoded(&kmsg.SASLAuthenticateRequest{SASLAuthBytes: plainToken("alice", rightSecret)}, 1))
	w.expectEOF()
	srv.awaitCloses("login_timeout", 1)
}

// serveTokens takes tokens of the form "user tenant scope". Principals are mapped to their tenants.
func serveTokens(t *testing.T) *frontEnd {
	type claims struct{ tenant, scope string }
	mux := frontEndMux(raw(testKey, func(_ context.Context, c *handlers.Call) error {
		c.Append([]byte(c.Conn().Claims().(claims).scope))
		return nil
	}))
	mux.MapPrincipal(func(c *handlers.Conn) (string, error) {
		tenant := c.Claims().(claims).tenant
		if tenant == "banned" {
			return "", errors.New("the tenant is banned")
		}
		return tenant + "/" + c.Principal().Name, nil
	})
	bearer := sasl.OAuthBearer(func(_ context.Context, token string, _ map[string]string) (handlers.Login, error) {
		words := strings.Fields(token)
		return handlers.Login{User: words[0], Claims: claims{words[1], words[2]}}, nil
	})
	return serveFrontEnd(t, planes.Config{Data: planes.Plane{
		Mux: mux, Limits: noFailureDelay, Listeners: []planes.Listener{{SASL: offering(bearer)}},
	}})
}

func TestClaimsReachHandlersAndFollowARenewal(t *testing.T) {
	w := serveTokens(t).dial()
	for _, scope := range []string{"read", "write"} {
		w.logIn(1, oauth.Auth{Token: "alice acme " + scope}.AsMechanism())
		assert.Equal(t, scope, w.query(testKey))
		assert.Equal(t, `acme/alice by "OAUTHBEARER" on data`, w.query(principalKey))
	}
}

func TestMappingCanRefuseALoginAndARenewalCannotChangeIt(t *testing.T) {
	srv := serveTokens(t)
	renewing := srv.dial()
	renewing.logIn(1, oauth.Auth{Token: "alice acme read"}.AsMechanism())
	for token, w := range map[string]*wire{"alice banned read": srv.dial(), "alice other read": renewing} {
		last, _ := w.tryLogin(1, oauth.Auth{Token: token}.AsMechanism())
		assert.Equal(t, kerr.SaslAuthenticationFailed.Code, last.ErrorCode, token)
		w.expectCut()
	}
	srv.awaitLog("the tenant is banned")
}

func serveMutualTLS(t *testing.T, mux *handlers.Mux, quotas ...handlers.Quota) (*frontEnd, func(string) *wire) {
	ca := testcert.NewCA(t)
	mutual := ca.ServerConfig(t)
	mutual.ClientAuth = tls.RequireAndVerifyClientCert
	srv := serveFrontEnd(t, planes.Config{Data: planes.Plane{
		Mux: mux, Quotas: quotas, Listeners: []planes.Listener{{TLS: mutual}},
	}})
	return srv, func(subject string) *wire { return srv.dial().secured(ca.ClientConfig(ca.NodeWithSubject(t, subject))) }
}

func TestPrincipalIsTheWholeSubject(t *testing.T) {
	_, dialAs := serveMutualTLS(t, frontEndMux())
	for _, subject := range []string{"CN=alice,CN=Users,DC=corp", "CN=alice,CN=Admins,DC=corp", "O=Example,CN=orders"} {
		assert.Equal(t, subject+` by "TLS" on data`, dialAs(subject).query(principalKey))
	}
}

func TestCertificatesPrincipalCanBeMappedOrRefused(t *testing.T) {
	mux := frontEndMux()
	mux.MapPrincipal(func(c *handlers.Conn) (string, error) {
		if c.Principal().Mechanism == "TLS" {
			return c.TLS().PeerCertificates[0].Subject.CommonName, nil
		}
		return c.Principal().Name, nil
	})
	srv, dialAs := serveMutualTLS(t, mux)
	assert.Equal(t, `orders by "TLS" on data`, dialAs("O=Example,CN=orders").query(principalKey))
	w := dialAs("O=No common name")
	w.send(request(echoKey, 1, ""))
	w.expectCut()
	srv.awaitCloses("login_failed", 1)
}

func TestPanicInAMappingCostsItsConnection(t *testing.T) {
	mux := frontEndMux(raw(quickKey, echo).NonBlocking())
	mux.MapPrincipal(func(*handlers.Conn) (string, error) { panic("a fault in the mapping") })
	srv := serveFrontEnd(t, planes.Config{Data: planes.Plane{Mux: mux}})
	for _, key := range []int16{echoKey, quickKey} {
		w := srv.dial()
		w.send(request(key, 1, ""))
		w.expectCut()
	}
	srv.awaitLog("a fault in the mapping")
}

func TestGoSpellingOfASubjectMatchesUnlessItLeavesPartOut(t *testing.T) {
	listed := map[string]bool{"CN=orders,O=Example": true, "CN=both,O=Example": true, "O=Example,CN=both": true}
	srv, dialAs := serveMutualTLS(t, frontEndMux(raw(testKey, func(_ context.Context, c *handlers.Call) error {
		c.Append([]byte(c.Conn().ListedName(func(name string) bool { return listed[name] })))
		return nil
	})))
	for _, subject := range []string{"CN=orders,O=Example", "O=Example,CN=both", "O=Example,CN=unlisted"} {
		assert.Equal(t, subject, dialAs(subject).query(testKey))
	}
	require.NotContains(t, srv.log.String(), "listed")

	assert.Equal(t, "CN=orders,O=Example", dialAs("O=Example,CN=orders").query(testKey))
	srv.awaitLog(`listed="CN=orders,O=Example" name="O=Example,CN=orders"`)
	const ambiguous = "CN=orders,CN=Interns,O=Example"
	assert.Equal(t, ambiguous, dialAs(ambiguous).query(testKey))
	srv.awaitLog("could stand for several subjects")
}

func TestQuotaInGoSpellingStillApplies(t *testing.T) {
	for subject, applies := range map[string]bool{"O=Example,CN=orders": true, "CN=orders,CN=Interns,O=Example": false} {
		quota := handlers.Quota{User: "CN=orders,O=Example", BytesIn: 1}
		_, dialAs := serveMutualTLS(t, frontEndMux(emptyMetadata()), quota)
		resp := roundTrip(dialAs(subject), &kmsg.MetadataRequest{Version: 9})
		assert.Equal(t, applies, resp.ThrottleMillis > 0, subject)
	}
}
