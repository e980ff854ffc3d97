package node

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/planes"
	"github.com/sluice/sluice/planes/settings"
)

// admitListeners refuses listeners that the server could not open, or that would shut the other nodes out.
func (n *node) admitListeners(next *settings.Settings) error {
	current := n.settings.Load()
	if err := checkSockets(current, next); err != nil {
		return err
	}
	control, replication := peerListeners(current)
	nextControl, nextReplication := peerListeners(next)
	for _, pair := range [][2]planes.Listener{{control, nextControl}, {replication, nextReplication}} {
		old, l := pair[0], pair[1]
		if err := cmp.Or(checkPeersTLS(old.TLS, l.TLS), checkPeersSASL(current, next, old, l)); err != nil {
			return fmt.Errorf("nodes reach each other on the listener %s, so %w", l.Name, err)
		}
	}
	return nil
}

// checkSockets binds all the new listeners at once for a moment, so that two cannot ask for the same port.
func checkSockets(current, next *settings.Settings) error {
	open := current.Config(nil, nil, nil).Data.Listeners
	for _, l := range next.Config(nil, nil, nil).Data.Listeners {
		i := slices.IndexFunc(open, func(old planes.Listener) bool { return old.Name == l.Name })
		if i >= 0 && !sameSocket(open[i], l) {
			return fmt.Errorf("the listener %s: its address and protocol cannot change; remove it, and then add it again",
				l.Name)
		}
		if i < 0 {
			trial, err := net.Listen("tcp", l.Addr)
			if err != nil {
				return fmt.Errorf("the listener %s: %w", l.Name, err)
			}
			defer trial.Close()
		}
	}
	return nil
}

func sameSocket(a, b planes.Listener) bool {
	return a.Addr == b.Addr && (a.TLS == nil) == (b.TLS == nil) && (a.SASL == nil) == (b.SASL == nil)
}

// checkPeersTLS takes the other nodes to be as this one is now, so an authority is replaced in three steps:
// trust both, change the certificate, and drop the old one.
func checkPeersTLS(old, next *tls.Config) error {
	if old == nil {
		return nil
	}
	was, now := old.Certificates[0].Leaf, next.Certificates[0].Leaf
	switch {
	case old.ClientAuth != next.ClientAuth, old.MinVersion != next.MinVersion, old.MaxVersion != next.MaxVersion:
		return errors.New("its TLS versions and ssl.client.auth change only in the settings file")
	case old.ClientAuth != tls.NoClientCert && handlers.SubjectName(was) != handlers.SubjectName(now):
		return errors.New("its certificate must keep its subject")
	case slices.ContainsFunc(hostsOf(was), func(host string) bool { return !slices.Contains(hostsOf(now), host) }):
		return errors.New("its certificate must keep its host names and addresses")
	case trusts(old, old) && (!trusts(old, next) || !trusts(next, old) || !trusts(next, next)):
		return errors.New("the old and the new truststore must each accept both the old and the new certificate")
	}
	return nil
}

func hostsOf(leaf *x509.Certificate) []string {
	hosts := slices.Clone(leaf.DNSNames)
	for _, address := range leaf.IPAddresses {
		hosts = append(hosts, address.String())
	}
	return hosts
}

// trusts reports whether a node with one configuration accepts a node with the other, as server and as client.
func trusts(judge, shown *tls.Config) bool {
	own, chain := shown.Certificates[0], x509.NewCertPool()
	for _, der := range own.Certificate[1:] {
		if certificate, err := x509.ParseCertificate(der); err == nil {
			chain.AddCert(certificate)
		}
	}
	suits := func(use x509.ExtKeyUsage) bool {
		_, err := own.Leaf.Verify(x509.VerifyOptions{
			Roots: judge.ClientCAs, Intermediates: chain, KeyUsages: []x509.ExtKeyUsage{use},
		})
		return err == nil
	}
	return suits(x509.ExtKeyUsageServerAuth) &&
		(judge.ClientAuth == tls.NoClientCert || suits(x509.ExtKeyUsageClientAuth))
}

func checkPeersSASL(current, next *settings.Settings, old, l planes.Listener) error {
	if old.SASL == nil {
		return nil
	}
	as := loginFor(current, old)
	if as.user == "" { // a node on its own
		return nil
	}
	plain := mechanismNamed(l, "PLAIN")
	isOther := func(principal string) bool { return principal != as.user }
	switch {
	case loginFor(next, l) != as || mechanismNamed(l, as.mechanism) == nil:
		return errors.New("this node's mechanism, username and password change only in the settings file")
	case plain == nil:
		return nil
	case !as.passes(plain):
		return errors.New("PLAIN's users must include this node's, with its password")
	case slices.ContainsFunc(listed(current.Get(principalsName), ";"), isOther) && changesJAAS(current, next):
		return fmt.Errorf("its users change only in the settings file while %s names others", principalsName)
	}
	return nil
}

// changesJAAS reports whether the PLAIN users of the listener for replication may differ.
func changesJAAS(current, next *settings.Settings) bool {
	_, l := peerListeners(current)
	prefix := "listener.name." + strings.ToLower(l.Name)
	return slices.ContainsFunc([]string{prefix + ".sasl.jaas.config", prefix + ".plain.sasl.jaas.config"},
		func(name string) bool { return current.Get(name) != next.Get(name) })
}

func mechanismNamed(l planes.Listener, name string) handlers.Mechanism {
	for _, m := range l.SASL.Mechanisms {
		if m.Name() == name {
			return m
		}
	}
	return nil
}

func (as login) passes(plain handlers.Mechanism) bool {
	_, accepted, err := plain.Start()(context.Background(), []byte("\x00"+as.user+"\x00"+as.password))
	return err == nil && accepted != nil
}
