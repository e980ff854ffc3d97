package tuning

import (
	"crypto/tls"
	"fmt"
	"strings"

	"github.com/sluice/sluice/planes"
)

// Restrict keeps the file's values, where they stand in for stored ones that were refused, from letting in those
// whom the stored ones kept out. It takes the data listeners of f.Settings, and the name of the one that other
// nodes use, which stays open.
func (f *InForce) Restrict(listeners []planes.Listener, forPeers string) (restricted []planes.Listener) {
	for _, l := range listeners {
		if f.wasRemoved(l.Name) && l.Name != forPeers {
			continue
		}
		if err := f.lostClientCheck(l); err != nil {
			l.TLS = &tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) { return nil, err }}
		}
		restricted = append(restricted, l)
	}
	return restricted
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
	return fmt.Errorf("nobody is let in until the stored %s is mended or deleted: %w", lost, f.Refused[lost])
}
