package settings

import (
	"crypto/tls"
	"math"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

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
	kind            kmsg.ConfigType // if it is not the one that fallback implies
	doc             string

	server   parser[Settings]
	plane    parser[planes.Limits] // the data plane's, or after "control.plane." the control plane's
	listener parser[listener]      // after "listener.name.<name>.", or, if plane is nil, every listener's
}

type trait uint8

const (
	live         trait = 1 << iota // a reload applies it
	socket                         // a reload applies it unless that would change a bound socket
	guard                          // a near miss of its name stops the start
	needsTLS                       // it must have a TLS listener to apply to
	needsSASL                      // likewise
	dynamic                        // Settings.With changes it
	confidential                   // its value is never shown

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
	jaasName            = "sasl.jaas.config"
	lifetimeName        = "connections.max.reauth.ms"
)

const (
	most     = math.MaxInt32
	mostText = "2147483647" // Kafka's way to write "no limit"
)

type limits = planes.Limits

const (
	integer = kmsg.ConfigTypeInt
	long    = kmsg.ConfigTypeLong
	list    = kmsg.ConfigTypeList
)

// table drives parsing, describing and reloading. A test holds its defaults to those of package planes.
var table = []row{
	{name: listenersName, traits: socket | guard | dynamic, kind: list,
		doc: "Up to 64 listeners, each as `NAME://host:port`. An empty host means every interface."},
	{name: advertisedName, traits: socket | dynamic, kind: list,
		doc: "The addresses given to clients. A missing host or port is the one that the client connected to."},
	{name: protocolMapName, traits: socket | guard | dynamic,
		doc: "The protocols of listeners that are not named after one, as `NAME:PROTOCOL,...`."},
	{name: protocolName, fallback: plaintext, traits: guard,
		doc: "The first data listener's protocol: PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL."},
	{name: controlPlaneName,
		doc: "The listener that belongs to the control plane."},
	{name: controllersName, kind: list,
		doc: "The control plane's listeners, which are PLAINTEXT if there is no protocol map."},
	{name: interBrokerName,
		doc: "The data listener for other brokers, which is exempt from the plane's connection limits."},
	{name: interBrokerProtocol, traits: guard,
		doc: "Names the listener for other brokers by its protocol."},

	{name: "num.network.threads", fallback: strconv.Itoa(machine.Processors()), controlFallback: "1",
		traits: live | dynamic,
		doc:    "The number of processors, up to 1,024. The default is half the CPUs, from 2 to 32.",
		plane:  into(number(1, 1024), func(l *limits) *int { return &l.Processors })},
	{name: "num.io.threads", fallback: strconv.Itoa(machine.Workers()), controlFallback: "1", traits: live | dynamic,
		doc:   "The number of workers, up to 65,536. The default is one for each CPU, and at least 8.",
		plane: into(number(1, 1<<16), func(l *limits) *int { return &l.Workers })},
	{name: "queued.max.requests", fallback: "500", controlFallback: "20", traits: live,
		doc:   "The length of the request queue.",
		plane: into(number(1, most), func(l *limits) *int { return &l.QueuedRequests })},
	{name: budgetName, fallback: "268435456", controlFallback: "67108864", traits: live, kind: long,
		doc:   "The byte budget, which is at least 1 MiB; -1 gives the default.",
		plane: into(except("-1", 0, number(1<<20, math.MaxInt)), func(l *limits) *int { return &l.BudgetBytes })},
	{name: maxRequestName, fallback: "104857600", controlFallback: "33554432", traits: live,
		doc:   "The largest request, up to the budget or 1 GiB. The default is capped at half the budget.",
		plane: into(number(16, 1<<30), func(l *limits) *int { return &l.MaxRequestBytes })},
	{name: "max.overlapping.requests", fallback: "16", traits: live,
		doc:   "How many calls on overlapping routes a connection may have unanswered, up to 1,024.",
		plane: into(number(1, 1024), func(l *limits) *int { return &l.MaxOverlappingRequests })},
	{name: "socket.spin.enable", fallback: "true", traits: live,
		doc:   "This is deprecated and does nothing.",
		plane: into(oneOf(map[string]bool{"true": false, "false": true}), func(l *limits) *bool { return &l.NoSpin })},
	{name: "io.thread.yield.us", fallback: "200", traits: live,
		doc:   "How long a busy worker runs before it yields; -1 for never.",
		plane: into(except("-1", -1, duration(1, time.Microsecond)), func(l *limits) *time.Duration { return &l.YieldAfter })},

	{name: idleName, fallback: "600000", traits: live, kind: long,
		doc:   "How long a connection may be idle; -1 for ever.",
		plane: into(except("-1", math.MaxInt64, millis(1)), func(l *limits) *time.Duration { return &l.IdleTimeout })},
	{name: "socket.read.timeout.ms", fallback: "30000", traits: live,
		doc:   "How long a client may take to send the rest of a request, or its next 64 KiB.",
		plane: into(millis(1), func(l *limits) *time.Duration { return &l.ReadTimeout })},
	{name: "socket.write.timeout.ms", fallback: "30000", traits: live,
		doc:   "How long a client may take to read waiting replies, or their next 64 KiB.",
		plane: into(millis(1), func(l *limits) *time.Duration { return &l.WriteTimeout })},
	{name: "socket.close.grace.ms", fallback: "2000", traits: live,
		doc:   "How long a delayed reply is awaited after the client closes.",
		plane: into(millis(1), func(l *limits) *time.Duration { return &l.CloseGrace })},

	{name: "max.connections", traits: live | dynamic, kind: integer,
		doc:      "The most open connections; further ones wait. The default is a share of the descriptor limit.",
		plane:    into(number(1, most), func(l *limits) *int { return &l.MaxConnections }),
		listener: into(number(1, most), func(l *listener) *int { return &l.MaxConnections })},
	{name: "max.connection.creation.rate", fallback: mostText, traits: live | dynamic,
		doc:      "The most connections accepted each second.",
		plane:    into(optionalLimit, func(l *limits) *int { return &l.ConnectionsPerSecond }),
		listener: into(optionalLimit, func(l *listener) *int { return &l.ConnectionsPerSecond })},
	{name: perAddressName, fallback: mostText, traits: live | dynamic,
		doc:   "The most connections from one address; further ones are closed. Zero admits only the overrides.",
		plane: into(except("0", -1, optionalLimit), func(l *limits) *int { return &l.MaxConnectionsPerAddress })},
	{name: overridesName, traits: live | dynamic,
		doc:   "The limits of particular addresses, as `host:count,...`.",
		plane: parseAddressOverrides},
	{name: "quota.ips.<default>.connection_creation_rate", fallback: mostText, traits: live,
		doc:   "The most connections accepted each second from one address.",
		plane: into(optionalLimit, func(l *limits) *int { return &l.ConnectionsPerSecondPerAddress })},

	{name: "max.handshakes", fallback: "1024", controlFallback: "128", traits: live,
		doc:   "The most TLS handshakes under way at once, up to 1,048,576.",
		plane: into(number(1, 1<<20), func(l *limits) *int { return &l.MaxHandshakes })},
	{name: "connection.authentication.timeout.ms", fallback: "10000", traits: live | guard,
		doc:   "The time allowed for the PROXY header, TLS and SASL together.",
		plane: into(millis(1), func(l *limits) *time.Duration { return &l.LoginTimeout })},
	{name: failureDelayName, fallback: "100", traits: live | guard,
		doc:   "How long the answer to a failed login is delayed. It must be below the idle time.",
		plane: into(except("0", -1, millis(1)), func(l *limits) *time.Duration { return &l.FailedLoginDelay })},
	{name: "sasl.server.max.receive.size", fallback: "524288", traits: live | guard,
		doc:   "The largest request before login, from 256 bytes to 1 MiB.",
		plane: into(number(256, 1<<20), func(l *limits) *int { return &l.MaxLoginBytes })},

	{name: "socket.send.buffer.bytes", fallback: "-1",
		doc:      "The socket's send buffer; -1 lets the system tune it.",
		listener: into(systemDefault, func(l *listener) *int { return &l.SendBufferBytes })},
	{name: "socket.receive.buffer.bytes", fallback: "-1",
		doc:      "The receive buffer, at least 16 KiB, or 64 KiB under TLS; -1 lets the system tune it.",
		listener: into(systemDefault, func(l *listener) *int { return &l.ReceiveBufferBytes })},
	{name: "socket.listen.backlog.size", fallback: "-1",
		doc:      "How many connections may wait to be accepted; -1 for the system's maximum.",
		listener: into(systemDefault, func(l *listener) *int { return &l.Backlog })},
	{name: "proxy.protocol.trusted.addresses", traits: live | guard, kind: list,
		doc:      "The addresses and ranges (`10.0.0.0/8`) whose connections must start with a PROXY header.",
		listener: parseTrustedProxies},

	{name: keystoreName, traits: live | needsTLS | dynamic,
		doc:      "A PEM file with the unencrypted key and the certificate chain, leaf first.",
		listener: into(path, func(l *listener) *string { return &l.keystore })},
	{name: truststoreName, traits: live | needsTLS | dynamic,
		doc:      "A PEM file of the authorities that sign clients' certificates.",
		listener: into(path, func(l *listener) *string { return &l.truststore })},
	{name: "ssl.keystore.type", fallback: "PEM", traits: live | needsTLS | dynamic,
		doc:      "Only PEM is supported.",
		listener: onlyPEM},
	{name: "ssl.truststore.type", fallback: "PEM", traits: live | needsTLS | dynamic,
		doc:      "Only PEM is supported.",
		listener: onlyPEM},
	{name: clientAuthName, fallback: "none", traits: live | needsTLS | dynamic,
		doc:      "Whether client certificates are `requested` or `required`. Unlike Kafka's, it also covers SASL_SSL.",
		listener: into(oneOf(clientAuths), func(l *listener) *tls.ClientAuthType { return &l.clientAuth })},
	{name: tlsVersionsName, fallback: "TLSv1.2,TLSv1.3", traits: live | needsTLS | dynamic, kind: list,
		doc:      "The TLS versions allowed: TLSv1.2, TLSv1.3 or both.",
		listener: into(listOf(oneOf(tlsVersions)), func(l *listener) *[]uint16 { return &l.tlsVersions })},
	{name: tlsCeilingName, fallback: "TLSv1.3", traits: live | needsTLS | dynamic,
		doc:      "The newest TLS version allowed; `TLS` means any.",
		listener: into(except("TLS", tls.VersionTLS13, oneOf(tlsVersions)), func(l *listener) *uint16 { return &l.tlsCeiling })},

	{name: mechanismsName, traits: live | needsSASL | dynamic, kind: list,
		doc:      "Any of PLAIN, SCRAM-SHA-256, SCRAM-SHA-512 and those that the program supplies.",
		listener: into(listOf(upperCase), func(l *listener) *[]string { return &l.mechanisms })},
	{name: usersName, traits: live | needsSASL,
		doc:      "A properties file of `user=password`.",
		listener: into(path, func(l *listener) *string { return &l.usersFile })},
	{name: jaasName, traits: live | needsSASL | confidential | dynamic,
		doc:      "Kafka's JAAS entry, which gives PLAIN's users and this node's own login.",
		listener: func(*listener, string) error { return nil }}, // it is read for each mechanism
	{name: lifetimeName, fallback: "0", traits: live | needsSASL | dynamic, kind: long,
		doc:      "How long a login lasts; 0 for no limit.",
		listener: into(millis(0), func(l *listener) *time.Duration { return &l.lifetime })},

	{name: "request.log.enable", fallback: "false",
		doc:    "Whether every request is logged.",
		server: into(oneOf(map[string]bool{"true": true, "false": false}), func(s *Settings) *bool { return &s.logRequests })},
	{name: "request.log.slow.ms", fallback: "0",
		doc:    "Logs each request that takes this long, not counting a reply's delay; 0 for none.",
		server: into(millis(0), func(s *Settings) *time.Duration { return &s.slowRequest })},
}

var (
	optionalLimit = except(mostText, 0, number(1, most))
	systemDefault = except("-1", 0, number(1, most))
)
