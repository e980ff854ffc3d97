package planes

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"math"
	"net"
	"net/netip"
	"slices"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/reactor"
)

// Config describes a server.
type Config struct {
	// Data is the plane that serves clients.
	Data Plane

	// Control, if set, is a second plane for requests that must never wait behind data. The two
	// share no queue, processor, worker or budget.
	Control *Plane

	// Logger is told why connections were closed, at a limited rate. Nil means slog.Default.
	Logger *slog.Logger

	// APIStats makes [Server.Snapshot] include counts, bytes and stage times for each API.
	APIStats bool

	// Observers are given the outcome of every call, for tracing or for [handlers.LogRequests].
	// They run concurrently, on workers and processors, and must not block.
	Observers []func(handlers.Outcome)

	// OnClose, if set, is told once of every connection that ends, including one that was turned away
	// or never logged in. It runs concurrently, on any of the server's goroutines. It must not block,
	// or call the Server's methods.
	OnClose func(ClosedConn)
}

// ClosedConn says which connection has ended, and why.
type ClosedConn struct {
	// Plane is "data" or "control", and Listener the name of the listener that accepted the connection.
	Plane, Listener string

	// RemoteAddr is the client's address.
	RemoteAddr net.Addr

	// Reason is one of the keys of [PlaneStats.Closes], such as "idle_timeout" or "tls_failed".
	Reason string

	// Cause is the error behind it, such as the one that a handler returned. It may be nil.
	Cause error
}

// Plane is a set of listeners, and the routes and resources behind them.
type Plane struct {
	// Mux holds the routes. Both planes may use the same one.
	Mux *handlers.Mux

	// Listeners are the addresses to bind. There must be at least one.
	Listeners []Listener

	// Limits sizes the plane. The zero value gives the defaults.
	Limits Limits

	// Quotas limit clients' rates. There are none by default.
	Quotas []handlers.Quota
}

// Listener is an address that a plane accepts connections on.
type Listener struct {
	// Name identifies the listener to handlers and in logs, and must be unique in the server. The
	// default is its plane's name, "data" or "control".
	Name string

	// Network is "tcp" (the default), "tcp4", "tcp6" or "unix".
	Network string

	// Addr is host:port, or a socket's path. Port 0 picks a free port, which [Server.Addr] reports.
	Addr string

	// Socket, if set, is a listener that is already open, as from socket activation, and takes the
	// place of Network and Addr. It must be a *net.TCPListener or a *net.UnixListener. Once Listen or
	// Reconfigure has succeeded, the server owns it and closes it; after an error it is still open.
	Socket net.Listener

	// TLS, if set, encrypts the listener's connections. With ClientAuth set to verify, a client's
	// certificate gives its principal. To renew certificates, use GetCertificate or [Server.Reconfigure].
	TLS *tls.Config

	// SASL, if set, makes clients log in.
	SASL *handlers.SASL

	// TrustedProxies are the addresses of load balancers. Their connections must start with a PROXY
	// protocol header, v1 or v2, whose client address then stands in for theirs. Nobody else's may.
	// A v2 header may have 4 KiB, and its TLVs are ignored. A header without TCP addresses, such as a
	// health check's LOCAL or UNKNOWN, leaves the load balancer's own.
	TrustedProxies []netip.Prefix

	// MaxConnections and ConnectionsPerSecond limit this listener within its plane, in the same
	// way. By default only the plane's count bounds it.
	MaxConnections, ConnectionsPerSecond int

	// Exempt frees the listener from waiting on its plane's count and rate, as Kafka does for
	// replication. Its own limits still apply, and without a count of its own it still leaves the
	// descriptors that [Limits] keeps back.
	Exempt bool

	// Backlog is how many connections the kernel holds for the acceptor, and SendBufferBytes and
	// ReceiveBufferBytes size each socket's buffers. By default the backlog is the system's
	// maximum, and the system tunes the buffers. A receive buffer is raised to 16 KiB, or to 64 KiB
	// under TLS, so that it holds a whole PROXY header or hello.
	Backlog, SendBufferBytes, ReceiveBufferBytes int
}

const (
	dataName    = "data"
	controlName = "control"
)

// listeners checks a plane's listeners and returns them with their defaults filled in.
func (p *Plane) listeners(plane string) ([]Listener, error) {
	if len(p.Listeners) == 0 {
		return nil, errors.New("no Listeners are set")
	}
	listeners := slices.Clone(p.Listeners)
	for i := range listeners {
		l := &listeners[i]
		l.Name, l.Network = cmp.Or(l.Name, plane), cmp.Or(l.Network, "tcp")
		l.TrustedProxies = slices.Clone(l.TrustedProxies)
		if err := l.check(); err != nil {
			return nil, fmt.Errorf("listener %q: %w", l.Name, err)
		}
	}
	return listeners, nil
}

func (l *Listener) check() error {
	switch {
	case l.Socket != nil && !isPlainSocket(l.Socket):
		return fmt.Errorf("the Socket is a %T; it must be an open *net.TCPListener or *net.UnixListener, "+
			"with any encryption set in the field TLS", l.Socket)
	case l.Socket == nil && l.Addr == "":
		return errors.New("no Addr is set; give host:port, such as 127.0.0.1:9092")
	case !slices.Contains([]string{"tcp", "tcp4", "tcp6", "unix"}, l.Network):
		return fmt.Errorf("network %q is not one of tcp, tcp4, tcp6 and unix", l.Network)
	case l.TLS != nil && len(l.TLS.Certificates) == 0 && l.TLS.GetCertificate == nil && l.TLS.GetConfigForClient == nil:
		return errors.New("TLS has no certificate; set Certificates or GetCertificate")
	case slices.ContainsFunc(l.TrustedProxies, func(p netip.Prefix) bool { return !p.IsValid() }):
		return errors.New("TrustedProxies has an invalid prefix")
	case min(l.MaxConnections, l.ConnectionsPerSecond, l.Backlog, l.SendBufferBytes, l.ReceiveBufferBytes) < 0,
		max(l.Backlog, l.SendBufferBytes, l.ReceiveBufferBytes) > math.MaxInt32:
		return errors.New("MaxConnections, ConnectionsPerSecond, Backlog and the buffer sizes must be from 0, the default, to 2147483647")
	}
	return nil
}

// isPlainSocket is false for a wrapper, whose Accept the server would pass by.
func isPlainSocket(l net.Listener) bool {
	switch socket := l.(type) {
	case *net.TCPListener:
		return socket != nil
	case *net.UnixListener:
		return socket != nil
	default:
		return false
	}
}

// sameSocket reports whether two listeners agree in all that cannot change while one is bound.
func (l *Listener) sameSocket(other *Listener) bool {
	return l.Network == other.Network && l.Addr == other.Addr && l.Socket == other.Socket &&
		(l.TLS == nil) == (other.TLS == nil) && (l.SASL == nil) == (other.SASL == nil) &&
		l.Backlog == other.Backlog && l.SendBufferBytes == other.SendBufferBytes && l.ReceiveBufferBytes == other.ReceiveBufferBytes
}

func (l *Listener) forReactor() reactor.ListenerConfig {
	return reactor.ListenerConfig{
		Name: l.Name, Network: l.Network, Addr: l.Addr, Socket: l.Socket,
		TLS: l.TLS, TrustedProxies: l.TrustedProxies, RequiresLogin: l.SASL != nil, Exempt: l.Exempt,
		MaxConnections: l.MaxConnections, ConnectionsPerSecond: l.ConnectionsPerSecond,
		Backlog: l.Backlog, SendBufferBytes: l.SendBufferBytes, ReceiveBufferBytes: l.ReceiveBufferBytes,
	}
}

// planes yields each configured plane with its name, data first.
func (c *Config) planes() iter.Seq2[string, *Plane] {
	return func(yield func(string, *Plane) bool) {
		if yield(dataName, &c.Data) && c.Control != nil {
			yield(controlName, c.Control)
		}
	}
}
