package reactor

import (
	"crypto/tls"
	"errors"
	"net"
	"net/netip"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"

	"golang.org/x/sys/unix"
	"golang.org/x/time/rate"
)

// ListenerConfig is the reactor's part of a planes.Listener, which documents the fields.
//
// Deprecated: This is plumbing between Sluice's own packages, which a program has no need of.
type ListenerConfig struct {
	Name, Network, Addr                          string
	TLS                                          *tls.Config
	TrustedProxies                               []netip.Prefix
	RequiresLogin, Exempt                        bool
	MaxConnections, ConnectionsPerSecond         int
	Backlog, SendBufferBytes, ReceiveBufferBytes int

	// Socket, if set, is used in place of binding. It stays the caller's to close.
	Socket net.Listener

	// PlaneCeiling, if set, is the number of the plane's sockets at which even an exempt listener waits.
	PlaneCeiling int
}

func (cfg *ListenerConfig) trusts(address netip.Addr) bool {
	return slices.ContainsFunc(cfg.TrustedProxies, func(p netip.Prefix) bool { return p.Contains(address) })
}

func (cfg *ListenerConfig) stateAfterProxy() socketState {
	if cfg.TLS != nil {
		return stateHello
	}
	return stateOpen
}

// receiveBufferBytes leaves the kernel room, beyond its own overhead, for all that is peeked at when
// a connection opens. Proxies may come to be trusted while the listener is bound.
func (cfg *ListenerConfig) receiveBufferBytes() int {
	switch {
	case cfg.ReceiveBufferBytes == 0:
		return 0
	case cfg.TLS != nil:
		return max(cfg.ReceiveBufferBytes, 64<<10)
	}
	return max(cfg.ReceiveBufferBytes, 16<<10)
}

// Listener is a bound socket and its acceptor.
//
// Deprecated: This is plumbing between Sluice's own packages, which a program has no need of.
type Listener struct {
	reactor *Reactor
	config  atomic.Pointer[ListenerConfig]
	addr    net.Addr
	bound   net.Listener // nil if the caller opened it
	file    *os.File     // the same socket, in a form that lets the acceptor take bare descriptors from it
	raw     syscall.RawConn

	pace        *rate.Limiter
	connections int // guarded by admission.mu

	acceptor  sync.WaitGroup
	closed    chan struct{}
	closeOnce sync.Once
}

// Listen binds a listener. Connections wait in the kernel until Accept.
func (r *Reactor) Listen(cfg ListenerConfig) (*Listener, error) {
	l := &Listener{reactor: r, pace: rate.NewLimiter(rate.Inf, 1), closed: make(chan struct{})}
	if err := l.open(&cfg); err != nil {
		l.Close()
		return nil, err
	}
	l.Reconfigure(cfg)
	return l, nil
}

func (l *Listener) open(cfg *ListenerConfig) (err error) {
	socket := cfg.Socket
	if socket == nil {
		if l.bound, err = net.Listen(cfg.Network, cfg.Addr); err != nil {
			return err
		}
		socket = l.bound
	}
	l.addr = socket.Addr()
	if l.file, err = socket.(interface{ File() (*os.File, error) }).File(); err != nil {
		return err
	}
	if l.raw, err = l.file.SyscallConn(); err != nil {
		return err
	}
	return l.tuneSocket(cfg)
}

// tuneSocket sets the options that accepted sockets inherit, and the backlog.
func (l *Listener) tuneSocket(cfg *ListenerConfig) error {
	var errs []error
	err := l.raw.Control(func(fd uintptr) {
		for option, bytes := range map[int]int{unix.SO_SNDBUF: cfg.SendBufferBytes, unix.SO_RCVBUF: cfg.receiveBufferBytes()} {
			if bytes > 0 {
				errs = append(errs, os.NewSyscallError("setting a buffer size", unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, option, bytes)))
			}
		}
		if cfg.Backlog > 0 {
			errs = append(errs, os.NewSyscallError("setting the backlog", unix.Listen(int(fd), cfg.Backlog)))
		}
	})
	return errors.Join(append(errs, err)...)
}

// Addr returns the address that the listener is bound to.
func (l *Listener) Addr() net.Addr { return l.addr }

// Reconfigure applies to the connections still to come. It does not touch the listening socket.
func (l *Listener) Reconfigure(cfg ListenerConfig) {
	l.config.Store(&cfg)
	setPace(l.pace, cfg.ConnectionsPerSecond)
	l.reactor.admission.applyLimits()
}

// Accept starts the acceptor. Call it at most once, and not after Close.
func (l *Listener) Accept() { l.acceptor.Go(func() { l.reactor.accept(l) }) }

// Close stops accepting. Once it returns, the listener opens no further connection.
func (l *Listener) Close() {
	l.closeOnce.Do(func() {
		close(l.closed)
		_ = l.file.Close()
		if l.bound != nil {
			_ = l.bound.Close()
		}
		l.acceptor.Wait()
	})
}
