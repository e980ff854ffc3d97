package conform

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl"
)

const maxTokens = 16

var loginRules = []Case{
	rule("SaslHandshake/unknown-mechanism", "an unknown mechanism gets UNSUPPORTED_SASL_MECHANISM and the list of those offered", func(t *trial) {
		resp := call(t.stranger(), &kmsg.SASLHandshakeRequest{Mechanism: "NO-SUCH"})
		t.code("SaslHandshake", resp.ErrorCode, kerr.UnsupportedSaslMechanism)
		t.check(slices.Contains(resp.SupportedMechanisms, t.server.SASL.Name()), "the list is %.100q", resp.SupportedMechanisms)
	}),
	rule("SaslHandshake/after-api-versions", "ApiVersions is answered before the login", func(t *trial) {
		c := t.stranger()
		c.ping()
		t.code("the login", c.logIn(t.server.SASL).ErrorCode, nil)
	}),
	rule("SaslHandshake/required", "any other request before the login closes the connection", func(t *trial) {
		c := t.stranger()
		start(c, metadataRequest())
		c.expectClose("a Metadata before the login")
	}),
	rule("SaslHandshake/again", "a second handshake renews a session that expires, and otherwise gets ILLEGAL_SASL_STATE", func(t *trial) {
		t.need(kmsg.SASLAuthenticate, 1)
		c := t.stranger()
		first := c.logIn(t.server.SASL)
		t.code("the login", first.ErrorCode, nil)
		if first.SessionLifetimeMillis == 0 {
			code := call(c, &kmsg.SASLHandshakeRequest{Mechanism: t.server.SASL.Name()}).ErrorCode
			if code == 0 {
				t.differs("a session that never expires may be renewed")
			}
			t.code("the second handshake", code, kerr.IllegalSaslState)
			return
		}
		t.code("the second login", c.logIn(t.server.SASL).ErrorCode, nil)
		call(c, metadataRequest())
	}),
}

// stranger is a connection that has yet to log in.
func (t *trial) stranger() *conn {
	if t.server.SASL == nil {
		t.skip("needs a listener with SASL, and the --sasl flags")
	}
	server := t.server
	server.SASL = nil
	return t.dialAs(server, server.Addr)
}

// logIn returns the last reply. After a v0 handshake the tokens are bare frames, with no reply to return.
func (c *conn) logIn(mechanism sasl.Mechanism) *kmsg.SASLAuthenticateResponse {
	t := c.t
	t.code("SaslHandshake", call(c, &kmsg.SASLHandshakeRequest{Mechanism: mechanism.Name()}).ErrorCode, nil)
	session, token, err := mechanism.Authenticate(t.ctx, t.server.Addr)
	t.must("begin the login", err)
	for range maxTokens {
		resp := &kmsg.SASLAuthenticateResponse{}
		if t.version(kmsg.SASLHandshake) == 0 {
			c.write(kbin.AppendBytes(nil, token))
			resp.SASLAuthBytes = c.readFrame("a bare token")
		} else if resp = call(c, &kmsg.SASLAuthenticateRequest{SASLAuthBytes: token}); resp.ErrorCode != 0 {
			return resp
		}
		var done bool
		done, token, err = session.Challenge(resp.SASLAuthBytes)
		if t.must("the server's token", err); done && len(token) == 0 {
			return resp
		}
	}
	t.fail("the login had not finished after %d tokens", maxTokens)
	return nil
}

func useHandshake(t *trial) {
	if t.server.SASL == nil {
		t.code("SaslHandshake with no SASL", call(t.bootstrap(), &kmsg.SASLHandshakeRequest{Mechanism: "PLAIN"}).ErrorCode, kerr.IllegalSaslState)
		return
	}
	useLogin(t)
}

func useAuthenticate(t *trial) {
	if t.server.SASL == nil {
		t.code("SaslAuthenticate with no SASL", call(t.bootstrap(), &kmsg.SASLAuthenticateRequest{}).ErrorCode, kerr.IllegalSaslState)
		return
	}
	useLogin(t)
}

func useLogin(t *trial) {
	c := t.stranger()
	t.code("the login", c.logIn(t.server.SASL).ErrorCode, nil)
	call(c, metadataRequest())
}
