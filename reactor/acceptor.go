package reactor

import (
	"errors"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"time"

	gnetsocket "github.com/panjf2000/gnet/v2/pkg/socket"
	"golang.org/x/sys/unix"

	"github.com/sluice/sluice/requestchannel"
)

// After a failed accept, clients wait in the kernel's backlog while the acceptor backs off.
const minAcceptPause, maxAcceptPause = 5 * time.Millisecond, 200 * time.Millisecond

func (r *Reactor) accept(l *Listener) {
	for pause := minAcceptPause; ; {
		fd, remote, err := l.accept()
		if err == nil {
			pause = minAcceptPause
			r.admit(l, fd, remote)
			continue
		}
		select {
		case <-l.closed:
			return
		default:
		}
		r.channel.Report(requestchannel.SocketFailed, "accepting is paused", slog.String("listener", l.config.Load().Name), slog.Any("cause", err))
		select {
		case <-l.closed:
			return
		case <-time.After(pause):
			pause = min(2*pause, maxAcceptPause)
		}
	}
}

// accept waits in the runtime's poller, so that an idle acceptor holds no thread.
func (l *Listener) accept() (fd int, remote unix.Sockaddr, err error) {
	waitErr := l.raw.Read(func(listening uintptr) bool {
		for {
			fd, remote, err = gnetsocket.Accept(int(listening))
			if !errors.Is(err, unix.EINTR) && !errors.Is(err, unix.ECONNABORTED) {
				return !errors.Is(err, unix.EAGAIN)
			}
		}
	})
	if waitErr != nil {
		return -1, nil, waitErr
	}
	return fd, remote, os.NewSyscallError("accept", err)
}

// admit applies the connection limits to a new socket, and hands it to a processor if it passes.
func (r *Reactor) admit(l *Listener, fd int, remote unix.Sockaddr) {
	cfg := l.config.Load()
	peer := requestchannel.Peer{Listener: cfg.Name, Local: l.addr, Remote: gnetsocket.SockaddrToTCPOrUnixAddr(remote)}
	s := &socket{fd: fd, listener: l, drainBytes: notDraining, state: cfg.stateAfterProxy()}
	if address := addressOf(peer.Remote); cfg.trusts(address) {
		s.state = stateProxyHeader // the address that counts is still to come
	} else if refused := r.admission.admitAddress(address); refused != nil {
		r.channel.RecordClose(peer, refused.reason, refused.cause)
		r.admission.turnAway(l, fd, refused.delay)
		return
	} else {
		s.address = address
	}
	if !r.admission.awaitTurn(l) {
		r.admission.release(nil, s.address)
		_ = unix.Close(fd)
		return
	}

	if _, isUnix := remote.(*unix.SockaddrUnix); !isUnix {
		// These fail only for a connection that is already dead, which its first read will show.
		_ = gnetsocket.SetNoDelay(fd, 1)
		_ = unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_KEEPALIVE, 1)
		if local, err := unix.Getsockname(fd); err == nil {
			peer.Local = gnetsocket.SockaddrToTCPOrUnixAddr(local)
		}
	}
	var flags requestchannel.Flag
	if s.state == stateOpen {
		flags |= requestchannel.Established
	}
	if !cfg.RequiresLogin {
		flags |= requestchannel.LoggedIn
	}
	r.sockets.Add(1)
	r.mu.Lock() // so that the processor is not removed before it has heard of the socket
	defer r.mu.Unlock()
	s.conn = r.channel.NewConn(peer, s, r.nextProcessor().agenda, flags)
	s.conn.Open()
}

// addressOf returns the IP address of a TCP peer, and the zero Addr for any other.
func addressOf(addr net.Addr) netip.Addr {
	if tcp, ok := addr.(*net.TCPAddr); ok {
		return tcp.AddrPort().Addr().Unmap().WithZone("")
	}
	return netip.Addr{}
}
