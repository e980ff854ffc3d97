package tuning

import (
	"context"
	"crypto/tls"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/planes"
)

// Restrict keeps the file's values, where they stand in for stored ones that were refused, from letting in those
// whom the stored ones kept out. It takes the data listeners of f.Settings, and the name of the one that other
// nodes use, which stays open. The users in nodes can still log in.
func (f *InForce) Restrict(listeners []planes.Listener, forPeers string, nodes []string) (restricted []planes.Listener) {
	for _, l := range listeners {
		if f.wasRemoved(l.Name) && l.Name != forPeers {
			continue
		}
		if err := f.lostClientCheck(l); err != nil {
			l.TLS = failingHandshakes(err)
		}
		if err := f.lostUsers(l); err != nil {
			l.SASL = failingLogins(l.SASL, nodes, err)
		}
		restricted = append(restricted, l)
	}
	return restricted
}

// Shut makes listeners fail every handshake and login, in a way that clients retry.
func Shut(listeners []planes.Listener, why error) {
	for i, l := range listeners {
		if l.TLS != nil {
			listeners[i].TLS = failingHandshakes(why)
		}
		if l.SASL != nil {
			listeners[i].SASL = failingLogins(l.SASL, nil, why)
		}
	}
}

func (f *InForce) wasRemoved(listener string) bool {
	stored, isStored := f.Stored.Own[listenersName]
	return isStored && f.Applied[listenersName] != stored && !lists(stored, listener)
}

// lostClientCheck says why a listener cannot check its clients' certificates as the stored values ask.
func (f *InForce) lostClientCheck(l planes.Listener) error {
	prefix := listenerPrefix + strings.ToLower(l.Name)
	clientAuth, truststore := prefix+".ssl.client.auth", prefix+".ssl.truststore.location"
	var lost string
	switch {
	case l.TLS == nil:
		return nil
	case f.Refused[clientAuth] != nil && !strings.EqualFold(f.Stored.Own[clientAuth], "none"):
		lost = clientAuth
	case f.Refused[truststore] != nil && l.TLS.ClientAuth != tls.NoClientCert:
		lost = truststore
	default:
		return nil
	}
	return f.errLost(lost)
}

// lostUsers says why a listener cannot tell who may log in as the stored values ask.
func (f *InForce) lostUsers(l planes.Listener) error {
	for _, name := range slices.Sorted(maps.Keys(f.Refused)) {
		namesUsers := strings.HasSuffix(name, ".sasl.jaas.config") || strings.HasSuffix(name, ".sasl.enabled.mechanisms")
		if l.SASL != nil && namesUsers && strings.EqualFold(listenerOf(name), l.Name) {
			return f.errLost(name)
		}
	}
	return nil
}

func (f *InForce) errLost(name string) error {
	return fmt.Errorf("no client is let in until the stored %s is mended or deleted: %w", name, f.Refused[name])
}

func failingHandshakes(why error) *tls.Config {
	return &tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) { return nil, why }}
}

func failingLogins(config *handlers.SASL, spared []string, why error) *handlers.SASL {
	failing := &handlers.SASL{Lifetime: config.Lifetime}
	for _, m := range config.Mechanisms {
		failing.Mechanisms = append(failing.Mechanisms, doubted{m, spared, why})
	}
	return failing
}

// doubted is a mechanism whose word is taken only for the spared users.
type doubted struct {
	handlers.Mechanism
	spared []string
	why    error
}

func (m doubted) Start() handlers.Exchange {
	exchange := m.Mechanism.Start()
	return func(ctx context.Context, token []byte) ([]byte, *handlers.Login, error) {
		reply, login, err := exchange(ctx, token)
		if err != nil || login != nil && !slices.Contains(m.spared, login.User) {
			return nil, nil, fmt.Errorf("%w: %w", handlers.ErrCannotCheck, m.why)
		}
		return reply, login, nil
	}
}
