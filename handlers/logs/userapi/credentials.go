package userapi

import (
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sluice/sluice/handlers/logs/internal/reject"
	"github.com/sluice/sluice/handlers/sasl"
)

const (
	minIterations, maxIterations = 4096, 16384 // as in Kafka
	maxSaltBytes                 = 256
)

// hashes is in the order of the protocol's numbers for the mechanisms, which start at 1.
var hashes = []sasl.Hash{sasl.SHA256, sasl.SHA512}

// A login is one user under one mechanism.
type login struct {
	Name string
	Hash sasl.Hash
}

type userChange struct {
	login
	Credential *sasl.Credential `json:",omitempty"` // nil deletes it
}

var (
	errNoUserName       = reject.With(kerr.UnacceptableCredential, "the user's name is empty")
	errUnknownMechanism = reject.With(kerr.UnsupportedSaslMechanism, "the mechanism is not SCRAM-SHA-256 or SCRAM-SHA-512")
	errLongSalt         = reject.With(kerr.UnacceptableCredential, "a salt may have at most %d bytes", maxSaltBytes)
	errIterations       = reject.With(kerr.UnacceptableCredential,
		"the iterations must be from %d to %d", minIterations, maxIterations)
	errTooManyCredentials = reject.With(kerr.PolicyViolation, "at most %d credentials may be stored", maxCredentials)
)

// Credential returns a user's stored credential for one mechanism.
func (a *Accounts) Credential(h sasl.Hash, user string) (_ sasl.Credential, found bool) {
	credential, found := a.credentials[login{user, h}]
	return credential, found
}

func loginOf(name string, mechanism int8) (login, error) {
	switch {
	case name == "":
		return login{}, errNoUserName
	case mechanism < 1 || int(mechanism) > len(hashes):
		return login{}, errUnknownMechanism
	}
	return login{name, hashes[mechanism-1]}, nil
}

func (c *userChange) check() error {
	switch {
	case c.Name == "":
		return errNoUserName
	case int(c.Hash) >= len(hashes):
		return errUnknownMechanism
	case c.Credential == nil:
	case c.Credential.Iterations < minIterations || c.Credential.Iterations > maxIterations:
		return errIterations
	case len(c.Credential.Salt) > maxSaltBytes:
		return errLongSalt
	}
	return checkName(kerr.UnacceptableCredential, c.Name)
}

func (a *Accounts) changeUser(c *userChange) error {
	if err := c.check(); err != nil {
		return err
	}
	if c.Credential == nil {
		delete(a.credentials, c.login)
		return nil
	}
	if _, exists := a.credentials[c.login]; !exists && len(a.credentials) >= maxCredentials {
		return errTooManyCredentials
	}
	a.credentials[c.login] = *c.Credential
	return nil
}

func (a *Accounts) userEntry(l login) (_ Change, exists bool) {
	credential, exists := a.credentials[l]
	return Change{user: &userChange{l, &credential}}, exists
}
