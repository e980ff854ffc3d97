package settings

import (
	"crypto/tls"
	"math"
	"strconv"
	"time"

	"github.com/sluice/sluice/internal/machine"
	"github.com/sluice/sluice/planes"
)

// row is one of Sluice's settings. Its parsers say where it applies; a row without any is read by
// name, because it has to be weighed against others.
type row struct {
	name            string
	fallback        string // if empty, the setting is unset by default and an empty value is allowed
	controlFallback string // if it differs
	traits          trait

	server   parser[Settings]
	plane    parser[planes.Limits] // the data plane's, or after "control.plane." the control plane's
	listener parser[listener]      // after "listener.name.<name>.", or, if plane is nil, every listener's
}

type trait uint8

const (
	live      trait = 1 << iota // a reload applies it
	socket                      // a reload applies it unless that would change a bound socket
	guard                       // a near miss of its name stops the start
	needsTLS                    // it must have a TLS listener to apply to
	needsSASL                   // likewise

	security = guard | needsTLS | needsSASL
)

func (r *row) is(t trait) bool { return r.traits&t != 0 }

// The names that are used outside the table.
const (
	listenersName       = "listeners"
	advertisedName      = "advertised.listeners"
	protocolName        = "security.protocol"
	protocolMapName     = "listener.security.protocol.map"
	controlPlaneName    = "control.plane.listener.name"
	controllersName     = "controller.listener.names"
	interBrokerName     = "inter.broker.listener.name"
	interBrokerProtocol = "security.inter.broker.protocol"
	budgetName          = "queued.max.request.bytes"
	maxRequestName      = "socket.request.max.bytes"
	idleName            = "connections.max.idle.ms"
	failureDelayName    = "connection.failed.authentication.delay.ms"
	perAddressName      = "max.connections.per.ip"
	overridesName       = "max.connections.per.ip.overrides"
	keystoreName        = "ssl.keystore.location"
	truststoreName      = "ssl.truststore.location"
	clientAuthName      = "ssl.client.auth"
	tlsVersionsName     = "ssl.enabled.protocols"
	tlsCeilingName      = "ssl.protocol"
	mechanismsName      = "sasl.enabled.mechanisms"
	usersName           = "sasl.users.file"
	lifetimeName        = "connections.max.reauth.ms"
)

const (
	most     = math.MaxInt32
	mostText = "2147483647" // Kafka's way to write "no limit"
)

type limits = planes.Limits

// table drives parsing, printing and reloading. A test holds docs/settings.md to it, and its
// defaults to those of package planes.
var table = []row{
	{name: listenersName, traits: socket | guard},
	{name: advertisedName, traits: socket},
	{name: protocolMapName, traits: socket | guard},
	{name: protocolName, fallback: plaintext, traits: guard},
	{name: controlPlaneName},
	{name: controllersName},
	{name: interBrokerName},
	{name: interBrokerProtocol, traits: guard},

	{name: "num.network.threads", fallback: strconv.Itoa(machine.Processors()), controlFallback: "1", traits: live,
		plane: into(number(1, 1024), func(l *limits) *int { return &l.Processors })},
	{name: "num.io.threads", fallback: strconv.Itoa(machine.Workers()), controlFallback: "1", traits: live,
		plane: into(number(1, 1<<16), func(l *limits) *int { return &l.Workers })},
	{name: "queued.max.requests", fallback: "500", controlFallback: "20", traits: live,
		plane: into(number(1, most), func(l *limits) *int { return &l.QueuedRequests })},
	{name: budgetName, fallback: "268435456", controlFallback: "67108864", traits: live,
		plane: into(except("-1", 0, number(1<<20, math.MaxInt)), func(l *limits) *int { return &l.BudgetBytes })},
	{name: maxRequestName, fallback: "104857600", controlFallback: "33554432", traits: live,
		plane: into(number(16, 1<<30), func(l *limits) *int { return &l.MaxRequestBytes })},
	{name: "max.overlapping.requests", fallback: "16", traits: live,
		plane: into(number(1, 1024), func(l *limits) *int { return &l.MaxOverlappingRequests })},
	{name: "socket.spin.enable", fallback: "true", traits: live,
		plane: into(oneOf(map[string]bool{"true": false, "false": true}), func(l *limits) *bool { return &l.NoSpin })},
	{name: "io.thread.yield.us", fallback: "200", traits: live,
		plane: into(except("-1", -1, duration(1, time.Microsecond)), func(l *limits) *time.Duration { return &l.YieldAfter })},

	{name: idleName, fallback: "600000", traits: live,
		plane: into(except("-1", math.MaxInt64, millis(1)), func(l *limits) *time.Duration { return &l.IdleTimeout })},
	{name: "socket.read.timeout.ms", fallback: "30000", traits: live,
		plane: into(millis(1), func(l *limits) *time.Duration { return &l.ReadTimeout })},
	{name: "socket.write.timeout.ms", fallback: "30000", traits: live,
		plane: into(millis(1), func(l *limits) *time.Duration { return &l.WriteTimeout })},
	{name: "socket.close.grace.ms", fallback: "2000", traits: live,
		plane: into(millis(1), func(l *limits) *time.Duration { return &l.CloseGrace })},

	{name: "max.connections", traits: live,
		plane:    into(number(1, most), func(l *limits) *int { return &l.MaxConnections }),
		listener: into(number(1, most), func(l *listener) *int { return &l.MaxConnections })},
	{name: "max.connection.creation.rate", fallback: mostText, traits: live,
		plane:    into(optionalLimit, func(l *limits) *int { return &l.ConnectionsPerSecond }),
		listener: into(optionalLimit, func(l *listener) *int { return &l.ConnectionsPerSecond })},
	{name: perAddressName, fallback: mostText, traits: live,
		plane: into(except("0", -1, optionalLimit), func(l *limits) *int { return &l.MaxConnectionsPerAddress })},
	{name: overridesName, traits: live, plane: parseAddressOverrides},
	{name: "quota.ips.<default>.connection_creation_rate", fallback: mostText, traits: live,
		plane: into(optionalLimit, func(l *limits) *int { return &l.ConnectionsPerSecondPerAddress })},

	{name: "max.handshakes", fallback: "1024", controlFallback: "128", traits: live,
		plane: into(number(1, 1<<20), func(l *limits) *int { return &l.MaxHandshakes })},
	{name: "connection.authentication.timeout.ms", fallback: "10000", traits: live | guard,
		plane: into(millis(1), func(l *limits) *time.Duration { return &l.LoginTimeout })},
	{name: failureDelayName, fallback: "100", traits: live | guard,
		plane: into(except("0", -1, millis(1)), func(l *limits) *time.Duration { return &l.FailedLoginDelay })},
	{name: "sasl.server.max.receive.size", fallback: "524288", traits: live | guard,
		plane: into(number(256, 1<<20), func(l *limits) *int { return &l.MaxLoginBytes })},

	{name: "socket.send.buffer.bytes", fallback: "-1",
		listener: into(systemDefault, func(l *listener) *int { return &l.SendBufferBytes })},
	{name: "socket.receive.buffer.bytes", fallback: "-1",
		listener: into(systemDefault, func(l *listener) *int { return &l.ReceiveBufferBytes })},
	{name: "socket.listen.backlog.size", fallback: "-1",
		listener: into(systemDefault, func(l *listener) *int { return &l.Backlog })},
	{name: "proxy.protocol.trusted.addresses", traits: live | guard, listener: parseTrustedProxies},

	{name: keystoreName, traits: live | needsTLS,
		listener: into(path, func(l *listener) *string { return &l.keystore })},
	{name: truststoreName, traits: live | needsTLS,
		listener: into(path, func(l *listener) *string { return &l.truststore })},
	{name: "ssl.keystore.type", fallback: "PEM", traits: live | needsTLS, listener: onlyPEM},
	{name: "ssl.truststore.type", fallback: "PEM", traits: live | needsTLS, listener: onlyPEM},
	{name: clientAuthName, fallback: "none", traits: live | needsTLS,
		listener: into(oneOf(clientAuths), func(l *listener) *tls.ClientAuthType { return &l.clientAuth })},
	{name: tlsVersionsName, fallback: "TLSv1.2,TLSv1.3", traits: live | needsTLS,
		listener: into(listOf(oneOf(tlsVersions)), func(l *listener) *[]uint16 { return &l.tlsVersions })},
	{name: tlsCeilingName, fallback: "TLSv1.3", traits: live | needsTLS,
		listener: into(except("TLS", tls.VersionTLS13, oneOf(tlsVersions)), func(l *listener) *uint16 { return &l.tlsCeiling })},

	{name: mechanismsName, traits: live | needsSASL,
		listener: into(listOf(upperCase), func(l *listener) *[]string { return &l.mechanisms })},
	{name: usersName, traits: live | needsSASL,
		listener: into(path, func(l *listener) *string { return &l.usersFile })},
	{name: lifetimeName, fallback: "0", traits: live | needsSASL,
		listener: into(millis(0), func(l *listener) *time.Duration { return &l.lifetime })},

	{name: "request.log.enable", fallback: "false",
		server: into(oneOf(map[string]bool{"true": true, "false": false}), func(s *Settings) *bool { return &s.logRequests })},
	{name: "request.log.slow.ms", fallback: "0",
		server: into(millis(0), func(s *Settings) *time.Duration { return &s.slowRequest })},
}

var (
	optionalLimit = except(mostText, 0, number(1, most))
	systemDefault = except("-1", 0, number(1, most))
)
