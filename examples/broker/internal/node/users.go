package node

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/sluice/sluice/handlers/sasl"
	"github.com/sluice/sluice/planes"
	"github.com/sluice/sluice/planes/settings"
)

// maxWaitingLogins leaves most of a plane's turns for the nodes' own logins, without which the wait would never end.
const maxWaitingLogins = 64

const anonymous, usersFileName = "ANONYMOUS", "sasl.users.file"

var errLoading = errors.New("the node has not loaded its metadata yet")

// storedUsers lets listeners find the users in the metadata. Settings are loaded before there is a node, so
// that is filled in later, though before any connection is accepted.
type storedUsers struct {
	node    *node
	waiting atomic.Int32
	warning rate.Sometimes
}

func (u *storedUsers) bind(n *node) { u.node, u.warning.Interval = n, 5*time.Second }

// lookup is a sasl.Lookup. Until the metadata is current it cannot tell who is unknown, and so waits.
func (u *storedUsers) lookup(ctx context.Context, h sasl.Hash, user string) (sasl.Credential, bool, error) {
	n := u.node
	if err := u.awaitMetadata(ctx); err != nil {
		return sasl.Credential{}, false, err
	}
	credential, found := n.member.Image().Accounts().Credential(h, user)
	if !found {
		return sasl.Credential{}, false, nil
	}
	// It may have been stored before the name was reserved, or through a node with other settings.
	if reason := n.reservedUser(user); reason != "" {
		u.warning.Do(func() { n.logger.Warn("a stored credential is ignored", "user", user, "reason", reason) })
		return sasl.Credential{}, false, nil
	}
	return credential, true, nil
}

func (u *storedUsers) awaitMetadata(ctx context.Context) error {
	member := u.node.member
	select {
	case <-member.Ready():
		return nil
	default:
	}
	defer u.waiting.Add(-1)
	if u.waiting.Add(1) > maxWaitingLogins {
		return errLoading
	}
	select {
	case <-member.Ready():
		return nil
	case <-member.Failed():
	case <-ctx.Done():
	}
	return errLoading
}

// reservedUser says why Kafka's API may not give a name a password, or returns "".
func (n *node) reservedUser(name string) (reason string) {
	s, peers := n.settings.Load(), n.peers.Load()
	switch {
	case name == s.Get(usernameName), slices.Contains(peers.control.principals, name),
		slices.Contains(peers.replication.principals, name):
		return "the name is a node's principal"
	case name == anonymous:
		return "the name is that of clients who have not logged in"
	case s.HasUser(name):
		return "the user's password is in this node's settings"
	}
	return ""
}

// needsStoredUser reports whether a node could log in to a listener only as a stored user. It never can, as
// it must log in before anyone has the metadata.
func needsStoredUser(s *settings.Settings, l planes.Listener) bool {
	file := cmp.Or(s.Get("listener.name."+strings.ToLower(l.Name)+"."+usersFileName), s.Get(usersFileName))
	return file == "" && loginFor(s, l).mechanism != "PLAIN"
}
