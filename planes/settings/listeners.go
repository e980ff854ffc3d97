package settings

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"math"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sluice/sluice/planes"
)

const (
	plaintext          = "PLAINTEXT"
	defaultControlName = "CONTROLLER"
	maxListeners       = 64
)

var readProtocol = oneOf(map[string]string{plaintext: plaintext, "SSL": "SSL", "SASL_PLAINTEXT": "SASL_PLAINTEXT", "SASL_SSL": "SASL_SSL"})

// listener is a planes.Listener, and the settings that its TLS and SASL are made from.
type listener struct {
	planes.Listener
	protocol   string
	control    bool
	advertised endpoint

	keystore, truststore string
	clientAuth           tls.ClientAuthType
	tlsVersions          []uint16
	tlsCeiling           uint16

	mechanisms []string
	usersFile  string
	lifetime   time.Duration
}

func (l *listener) usesTLS() bool  { return strings.HasSuffix(l.protocol, "SSL") }
func (l *listener) usesSASL() bool { return strings.HasPrefix(l.protocol, "SASL") }

func (s *Settings) listener(name string) *listener {
	if i := slices.IndexFunc(s.listeners, func(l *listener) bool { return l.Name == name }); i >= 0 {
		return s.listeners[i]
	}
	return nil
}

// firstListener returns nil if the plane has none.
func (s *Settings) firstListener(control bool) *listener {
	if i := slices.IndexFunc(s.listeners, func(l *listener) bool { return l.control == control }); i >= 0 {
		return s.listeners[i]
	}
	return nil
}

// endpoint is NAME://host:port.
type endpoint struct {
	name, host string
	port       int
}

func (e endpoint) addr() string { return net.JoinHostPort(e.host, strconv.Itoa(e.port)) }

var endpointForm = regexp.MustCompile(`^([\w-]{1,64})://([\w.%:\[\]-]{1,300})$`)

func readEndpoint(text string) (endpoint, error) {
	if match := endpointForm.FindStringSubmatch(text); match != nil {
		host, portText, err := net.SplitHostPort(match[2])
		if port, portErr := number(0, math.MaxUint16)(portText); err == nil && portErr == nil {
			return endpoint{strings.ToUpper(match[1]), host, port}, nil
		}
	}
	return endpoint{}, errors.New("must be NAME://host:port, with a port up to 65535 and an IPv6 address in brackets")
}

func (s *Settings) endpoints(name string) ([]endpoint, error) {
	endpoints, err := listOf(readEndpoint)(s.Get(name))
	if len(endpoints) > maxListeners {
		err = fmt.Errorf("must have at most %d listeners", maxListeners)
	}
	seen := make(map[string]bool)
	for _, e := range endpoints {
		if seen[e.name] {
			err = fmt.Errorf("names %s twice", e.name)
		}
		seen[e.name] = true
	}
	if err != nil {
		return nil, s.blame(name, err)
	}
	return endpoints, nil
}

// findListeners settles each listener's name, plane, protocol and addresses.
func (s *Settings) findListeners() error {
	protocols, err := s.protocolMap()
	if err != nil {
		return err
	}
	controlNames, err := listOf(upperCase)(s.Get(controlPlaneName) + "," + s.Get(controllersName))
	if err != nil {
		return s.blame(controllersName, err)
	}
	if err := s.addGivenListeners(protocols, controlNames); err != nil {
		return err
	}
	if err := s.addDefaultListeners(protocols, controlNames); err != nil {
		return err
	}
	if err := cmp.Or(s.checkSpareProtocols(protocols), s.advertise(), s.exemptInterBroker()); err != nil {
		return err
	}
	s.move(s.firstListener(false), s.options.Listen.Flag)
	s.move(s.firstListener(true), s.options.ControlListen.Flag)
	s.listeners = slices.DeleteFunc(s.listeners, func(l *listener) bool {
		unserved := l.control && !s.options.hasControlPlane()
		if unserved {
			s.warn("the listener %s is not opened: this program has no control plane", l.Name)
		}
		return unserved
	})
	s.describeListeners()
	return nil
}

func (s *Settings) protocolMap() (map[string]string, error) {
	protocols := make(map[string]string)
	_, err := listOf(func(text string) (string, error) {
		name, protocolText, _ := strings.Cut(text, ":")
		name = strings.ToUpper(strings.TrimSpace(name))
		protocol, err := readProtocol(strings.TrimSpace(protocolText))
		if err != nil {
			return "", fmt.Errorf("must be NAME:PROTOCOL, and the protocol %w", err)
		}
		if protocols[name] != "" {
			return "", errors.New("repeats a name")
		}
		protocols[name] = protocol
		return protocol, nil
	})(s.Get(protocolMapName))
	if err != nil {
		return nil, s.blame(protocolMapName, err)
	}
	return protocols, nil
}

func (s *Settings) addGivenListeners(protocols map[string]string, controlNames []string) error {
	endpoints, err := s.endpoints(listenersName)
	for _, e := range endpoints {
		l := &listener{control: slices.Contains(controlNames, e.name)}
		l.Name, l.Addr = e.name, e.addr()
		l.protocol, _ = readProtocol(cmp.Or(protocols[e.name], e.name))
		if l.protocol == "" && l.control && len(protocols) == 0 { // as in Kafka
			l.protocol = plaintext
		}
		if l.protocol == "" {
			return fmt.Errorf("%s has no protocol for the listener %s", protocolMapName, e.name)
		}
		s.listeners = append(s.listeners, l)
	}
	return err
}

// addDefaultListeners gives a listener to each plane that has none.
func (s *Settings) addDefaultListeners(protocols map[string]string, controlNames []string) error {
	protocol, err := readProtocol(s.Get(protocolName))
	if err != nil {
		return s.blame(protocolName, err)
	}
	_, protocolGiven := s.given[protocolName]
	if s.firstListener(false) == nil {
		l := &listener{protocol: cmp.Or(protocols[protocol], protocol)}
		l.Name, l.Addr = protocol, s.options.Listen.Default
		if slices.Contains(controlNames, l.Name) {
			return fmt.Errorf("%s has no listener left for the data plane: %s is the control plane's", listenersName, l.Name)
		}
		s.listeners = slices.Insert(s.listeners, 0, l)
	}
	if first := s.firstListener(false); protocolGiven && first.protocol != protocol {
		return s.blame(protocolName, fmt.Errorf("cannot be honoured: %s and %s make the listener %s use %s",
			listenersName, protocolMapName, first.Name, first.protocol))
	}
	if s.firstListener(true) == nil && s.options.hasControlPlane() {
		l := &listener{control: true}
		l.Name, l.Addr = append(controlNames, defaultControlName)[0], s.options.ControlListen.Default
		if s.listener(l.Name) != nil {
			return fmt.Errorf("%s must name %s for it to be the control plane's listener", controllersName, l.Name)
		}
		named, _ := readProtocol(l.Name)
		l.protocol = cmp.Or(protocols[l.Name], named, plaintext)
		s.listeners = append(s.listeners, l)
	}
	return nil
}

// checkSpareProtocols looks for map entries that secure a listener which does not exist. A cluster
// may share one map between nodes with different listeners, but with none given it is a slip.
func (s *Settings) checkSpareProtocols(protocols map[string]string) error {
	for _, name := range slices.Sorted(maps.Keys(protocols)) {
		switch protocol := protocols[name]; {
		case s.listener(name) != nil || protocol == plaintext || protocol == name: // the stock file has the last
		case s.Get(listenersName) == "":
			return s.blame(protocolMapName, fmt.Errorf("cannot be honoured: there is no listener %s", name))
		default:
			s.warn("%s gives %s the protocol %s, but there is no such listener", protocolMapName, name, protocol)
		}
	}
	return nil
}

func (s *Settings) advertise() error {
	endpoints, err := s.endpoints(advertisedName)
	for _, e := range endpoints {
		l := s.listener(e.name)
		if l == nil {
			return s.blame(advertisedName, fmt.Errorf("%s is not among the listeners", e.name))
		}
		if address, err := netip.ParseAddr(e.host); err == nil && address.IsUnspecified() {
			return s.blame(advertisedName, fmt.Errorf("clients cannot connect to %s", e.host))
		}
		l.advertised = e
	}
	return err
}

func (s *Settings) exemptInterBroker() error {
	setting := interBrokerName
	if s.Get(interBrokerProtocol) != "" {
		if setting = interBrokerProtocol; s.Get(interBrokerName) != "" {
			return fmt.Errorf("%s and %s cannot both be set", interBrokerName, interBrokerProtocol)
		}
	}
	if s.Get(setting) == "" {
		return nil
	}
	l := s.listener(strings.ToUpper(s.Get(setting)))
	if l == nil || l.control {
		return s.blame(setting, errors.New("must be the name of one of the data plane's listeners"))
	}
	// As in Kafka, a lone listener is not exempt, or the plane's limits would mean nothing.
	l.Exempt = slices.ContainsFunc(s.listeners, func(other *listener) bool { return other != l && !other.control })
	return nil
}

func (s *Settings) move(l *listener, flag string) {
	if flag == "" {
		return
	}
	if port := l.advertised.port; port != 0 && !strings.HasSuffix(flag, ":"+strconv.Itoa(port)) {
		s.warn("the listener %s is moved to %s, but %s still sends its clients to port %d", l.Name, flag, advertisedName, port)
	}
	l.Addr = flag
}

// describeListeners records what the flags and defaults have made of the listener settings.
func (s *Settings) describeListeners() {
	var endpoints, advertised, protocols, controlNames []string
	for _, l := range s.listeners {
		endpoints, protocols = append(endpoints, l.Name+"://"+l.Addr), append(protocols, l.Name+":"+l.protocol)
		if l.advertised != (endpoint{}) {
			advertised = append(advertised, l.Name+"://"+l.advertised.addr())
		}
		if l.control {
			controlNames = append(controlNames, l.Name)
		}
	}
	s.derived[listenersName] = strings.Join(endpoints, ",")
	s.derived[advertisedName] = strings.Join(advertised, ",")
	s.derived[protocolMapName] = strings.Join(protocols, ",")
	s.derived[controllersName] = strings.Join(controlNames, ",")
	s.derived[protocolName] = s.firstListener(false).protocol
}

// secureListeners reads the certificates and users.
func (s *Settings) secureListeners() (err error) {
	mechanisms := make(mechanismCache)
	for _, l := range s.listeners {
		if l.usesTLS() {
			if l.TLS, err = s.tlsFor(l); err != nil {
				return err
			}
		}
		if l.usesSASL() {
			if l.SASL, err = s.saslFor(l, mechanisms); err != nil {
				return err
			}
		}
	}
	return nil
}
