package handlers

import (
	"errors"
	"fmt"
	"log/slog"

	"github.com/sluice/sluice/requestchannel"
)

// Principal is who a connection acts for.
type Principal struct {
	// Name is the SASL user; or else the [SubjectName] of the client's verified certificate, as in
	// "CN=orders,O=Example"; or else "ANONYMOUS". [Mux.MapPrincipal] can replace it.
	Name string

	// Mechanism is the SASL mechanism, "TLS" for a certificate, or empty if the client is anonymous.
	Mechanism string
}

var anonymous = Principal{Name: "ANONYMOUS"}

// Principal returns who the connection acts for.
func (c *Conn) Principal() Principal { return c.principal }

// Claims returns the [Login.Claims] of the connection's latest login, or nil.
func (c *Conn) Claims() any {
	if c.login == nil {
		return nil
	}
	return c.login.claims
}

// MapPrincipal has rename choose the name of each connection's principal, for handlers, quotas and
// logs alike. It is called before the connection's first request or, under SASL, after each login,
// and finds the unmapped principal and the claims on the Conn. An error refuses the client. Rename is
// called concurrently and must not block.
func (m *Mux) MapPrincipal(rename func(*Conn) (name string, err error)) { m.rename = rename }

// identify gives a new connection its principal, or has it log in.
func (c *Conn) identify() {
	c.principal = anonymous
	if c.pipe.Flags()&requestchannel.LoggedIn == 0 {
		c.login = &login{stage: awaitingHandshake, config: new(SASL)}
		return
	}
	if state := c.TLS(); state != nil && len(state.VerifiedChains) > 0 {
		cert := state.VerifiedChains[0][0]
		c.principal = Principal{Name: SubjectName(cert), Mechanism: "TLS"}
		if name, whole := goSpelling(cert); name != c.principal.Name {
			c.respelling = &respelling{name: name, whole: whole}
		}
	}
	if err := c.mapPrincipal(); err != nil {
		c.pipe.Refuse(requestchannel.LoginFailed, err)
	}
}

func (c *Conn) mapPrincipal() (err error) {
	rename := c.pool.table.rename
	if rename == nil {
		return nil
	}
	defer recoverInto(&err)
	name, err := rename(c)
	if err == nil && name == "" {
		err = errors.New("its new name is empty")
	}
	if err != nil {
		return fmt.Errorf("mapping the principal %.200q: %w", c.principal.Name, err)
	}
	if name != c.principal.Name {
		c.principal.Name, c.respelling = name, nil
	}
	return nil
}

// respelling is a certificate's subject as Go writes it, where that differs from Kafka's name.
type respelling struct {
	name   string
	whole  bool
	warned bool
}

// ListedName returns the name to look the principal up by, in rules that have the names for which
// listed is true. That is the principal's own name, unless the rules have only Go's spelling of its
// certificate's subject, the String of a pkix.Name. That spelling matches too, with a warning in the
// log, provided that it leaves none of the subject out.
func (c *Conn) ListedName(listed func(name string) bool) string {
	other := c.respelling
	if other == nil || listed(c.principal.Name) || !listed(other.name) {
		return c.principal.Name
	}
	name, message := other.name, "a principal is listed in Go's spelling; write its name instead"
	if !other.whole {
		name, message = c.principal.Name, "a listed principal does not match, as it could stand for several subjects"
	}
	if !other.warned {
		other.warned = true
		c.pool.channel.Warn(message,
			slog.String("listed", clip(other.name)), slog.String("name", clip(c.principal.Name)))
	}
	return name
}
