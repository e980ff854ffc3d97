package sasl

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"fmt"

	"github.com/sluice/sluice/handlers"
)

// ForPasswords returns the named mechanism, PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512, for a fixed set
// of users and their passwords. It keeps only hashes. SCRAM takes a few milliseconds a user to set up.
func ForPasswords(name string, passwords map[string]string) (handlers.Mechanism, error) {
	return ForUsers(name, passwords, nil)
}

// ForUsers is [ForPasswords], with stored users beside the fixed ones. Stored is asked only under SCRAM,
// and only about a name that has no password here. It may be nil.
func ForUsers(name string, passwords map[string]string, stored Lookup) (handlers.Mechanism, error) {
	for user, password := range passwords {
		if user == "" || password == "" {
			return nil, fmt.Errorf("user %q has an empty name or password", user)
		}
	}
	switch name {
	case "PLAIN":
		return plainFor(passwords), nil
	case "SCRAM-SHA-256":
		return scramFor(SHA256, passwords, stored)
	case "SCRAM-SHA-512":
		return scramFor(SHA512, passwords, stored)
	}
	return nil, fmt.Errorf("the mechanism %q is not one of PLAIN, SCRAM-SHA-256 and SCRAM-SHA-512", name)
}

var digestKey = []byte(rand.Text())

func plainFor(passwords map[string]string) handlers.Mechanism {
	// Comparing digests takes the same time for any password and for no user at all.
	digest := func(password string) [32]byte { return [32]byte(SHA256.mac(digestKey, password)) }
	digests := make(map[string][32]byte, len(passwords))
	for user, password := range passwords {
		digests[user] = digest(password)
	}
	return Plain(func(_ context.Context, user, password string) bool {
		want, known := digests[user]
		got := digest(password)
		return hmac.Equal(got[:], want[:]) && known
	})
}

func scramFor(h Hash, passwords map[string]string, stored Lookup) (handlers.Mechanism, error) {
	credentials := make(map[string]Credential, len(passwords))
	for user, password := range passwords {
		// Salted like the unknown users, so that a reload does not show which ones are real.
		credential, err := h.derive(password, h.decoySalt(user))
		if err != nil {
			return nil, fmt.Errorf("user %q: %w", user, err)
		}
		credentials[user] = credential
	}
	return scramBy(h, func(ctx context.Context, _ Hash, user string) (Credential, bool, error) {
		credential, known := credentials[user]
		if known || stored == nil {
			return credential, known, nil
		}
		return stored(ctx, h, user)
	}), nil
}
