package reactor

import (
	"fmt"
	"net"
	"os"
	"syscall"
)

type listener struct {
	name  string
	bound net.Listener
	file  *os.File // the same socket, in a form that lets the acceptor take bare descriptors from it
	raw   syscall.RawConn
}

// Listen binds a listener and returns its address. The network is "tcp", "tcp4", "tcp6" or "unix".
// It must not be called after Accept.
func (r *Reactor) Listen(name, network, address string) (net.Addr, error) {
	switch network {
	case "tcp", "tcp4", "tcp6", "unix":
	default:
		return nil, fmt.Errorf("network %q is not one of tcp, tcp4, tcp6 and unix", network)
	}
	bound, err := net.Listen(network, address)
	if err != nil {
		return nil, err
	}
	l := &listener{name: name, bound: bound}
	if l.file, err = bound.(interface{ File() (*os.File, error) }).File(); err == nil {
		l.raw, err = l.file.SyscallConn()
	}
	if err != nil {
		l.close()
		return nil, err
	}
	r.listeners = append(r.listeners, l)
	return bound.Addr(), nil
}

func (l *listener) close() {
	_ = l.file.Close()
	_ = l.bound.Close()
}
