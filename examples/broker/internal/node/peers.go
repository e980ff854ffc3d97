package node

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/planes"
	"github.com/sluice/sluice/planes/settings"
	"github.com/sluice/sluice/reactor/client"
)

const (
	usernameName   = "node.sasl.username"
	passwordName   = "node.sasl.password"
	mechanismName  = "node.sasl.mechanism"
	principalsName = "node.principals"

	brokerMechanismName     = "sasl.mechanism.inter.broker.protocol"
	controllerMechanismName = "sasl.mechanism.controller.protocol"
)

func credentialSettings() []settings.Setting {
	return []settings.Setting{
		{Name: usernameName, Live: true,
			Doc: "The user as which this node logs in to the others. It overrides `sasl.jaas.config`."},
		{Name: passwordName, Live: true, Secret: true,
			Doc: "The password for `node.sasl.username`."},
		{Name: mechanismName, Live: true, Check: oneOf("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"),
			Doc: "How this node logs in to the others: PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512."},
		{Name: brokerMechanismName, Live: true,
			Doc: "The data plane's mechanism if `node.sasl.mechanism` is unset. The default is the listener's first."},
		{Name: controllerMechanismName, Live: true,
			Doc: "The control plane's mechanism if `node.sasl.mechanism` is unset. The default is the listener's first."},
		{Name: principalsName, Live: true,
			Doc: "The principals that may act as nodes, separated by semicolons. The default is this node's own."},
	}
}

// peers is how nodes connect to each other, on each plane.
type peers struct{ control, replication link }

// A link is a listener that nodes use. A node dials the others with the security that it demands of them.
type link struct {
	client.Dialer
	listener      string
	authenticates bool
	principals    []string
	proofFor      func(addr string) string // nil on the control plane
}

func newPeers(s *settings.Settings) *peers {
	control, replication := peerListeners(s)
	return &peers{control: newLink(s, control), replication: newLink(s, replication)}
}

func peerListeners(s *settings.Settings) (control, replication planes.Listener) {
	cfg := s.Config(nil, nil, nil)
	name := cmp.Or(s.Get("inter.broker.listener.name"), s.Get("security.inter.broker.protocol"))
	named := slices.IndexFunc(cfg.Data.Listeners, func(l planes.Listener) bool { return strings.EqualFold(l.Name, name) })
	return cfg.Control.Listeners[0], cfg.Data.Listeners[max(named, 0)]
}

func newLink(s *settings.Settings, l planes.Listener) link {
	k := link{listener: l.Name, Dialer: client.Dialer{ClientID: nodeClientPrefix + s.Get(nodeIDName)}}
	var self string
	if l.TLS != nil {
		k.TLS = &tls.Config{Certificates: l.TLS.Certificates, RootCAs: l.TLS.ClientCAs, MinVersion: l.TLS.MinVersion, MaxVersion: l.TLS.MaxVersion}
		k.authenticates = l.TLS.ClientAuth != tls.NoClientCert
		if leaf := l.TLS.Certificates[0].Leaf; leaf != nil {
			self = handlers.SubjectName(leaf)
		}
	}
	if l.SASL != nil {
		as := loginFor(s, l)
		k.authenticates, self, k.SASL = true, as.user, as.start
	}
	if k.principals = listed(s.Get(principalsName), ";"); k.principals == nil && self != "" {
		k.principals = []string{self}
	}
	return k
}

// A login is how this node logs in to the others on one listener.
type login struct {
	mechanism, user, password string
	mechanismSetting          string // the name of the one that chose it
}

// loginFor falls back on Kafka's settings where the node's own are unset.
func loginFor(s *settings.Settings, l planes.Listener) login {
	as := login{mechanismSetting: mechanismName, user: s.Get(usernameName), password: s.Get(passwordName)}
	if s.Get(mechanismName) == "" {
		as.mechanismSetting = brokerMechanismName
		if control, _ := peerListeners(s); l.Name == control.Name {
			as.mechanismSetting = controllerMechanismName
		}
	}
	as.mechanism = cmp.Or(strings.ToUpper(s.Get(as.mechanismSetting)), l.SASL.Mechanisms[0].Name())
	if as.user == "" {
		as.user, as.password = s.Login(l.Name, as.mechanism)
	}
	return as
}

func (as login) start() sasl.Mechanism {
	switch as.mechanism {
	case "SCRAM-SHA-256":
		return scram.Auth{User: as.user, Pass: as.password}.AsSha256Mechanism()
	case "SCRAM-SHA-512":
		return scram.Auth{User: as.user, Pass: as.password}.AsSha512Mechanism()
	}
	return plain.Auth{User: as.user, Pass: as.password}.AsMechanism()
}

// admits reports whether a connection may act as a node. Other listeners never may, so an open one
// for clients is no way round a secured one for nodes.
func (k *link) admits(c *handlers.Conn) bool {
	if c.Listener() != k.listener {
		return false
	}
	isNode := func(name string) bool { return slices.Contains(k.principals, name) }
	return !k.authenticates || (c.Principal().Mechanism != "" && isNode(c.ListedName(isNode)))
}

// checkCredentials refuses a member of a cluster that could never log in to the others.
func checkCredentials(s *settings.Settings) error {
	control, replication := peerListeners(s)
	var dialled []planes.Listener
	if namesOthers(s) {
		if dialled = append(dialled, control); isBroker(s) {
			dialled = append(dialled, replication)
		}
	}
	for _, l := range dialled {
		if l.SASL == nil {
			continue
		}
		switch as := loginFor(s, l); {
		case !slices.ContainsFunc(l.SASL.Mechanisms, func(m handlers.Mechanism) bool { return m.Name() == as.mechanism }):
			return fmt.Errorf("%s is %.100s, which the listener %s does not offer", as.mechanismSetting, as.mechanism, l.Name)
		case as.user == "" || as.password == "":
			return fmt.Errorf("nodes reach each other on the listener %s, which uses SASL, so %s and %s must be set, "+
				"or a username and password in its sasl.jaas.config", l.Name, usernameName, passwordName)
		case needsStoredUser(s, l):
			return fmt.Errorf("nodes reach each other on the listener %s, so it needs %s with their users", l.Name, usersFileName)
		}
	}
	return nil
}
