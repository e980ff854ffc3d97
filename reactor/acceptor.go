package reactor

import (
	"errors"
	"log/slog"
	"os"
	"time"

	gnetsocket "github.com/panjf2000/gnet/v2/pkg/socket"
	"golang.org/x/sys/unix"

	"github.com/sluice/sluice/requestchannel"
)

// After a failed accept, clients wait in the kernel's backlog while the acceptor backs off.
const minAcceptPause, maxAcceptPause = 5 * time.Millisecond, 200 * time.Millisecond

func (r *Reactor) accept(l *listener) {
	for pause := minAcceptPause; ; {
		fd, remote, err := l.accept()
		if err == nil {
			pause = minAcceptPause
			r.open(l, fd, remote)
			continue
		}
		select {
		case <-r.stopping:
			return
		default:
		}
		r.channel.Report(requestchannel.SocketFailed, "accepting is paused", slog.String("listener", l.name), slog.Any("cause", err))
		select {
		case <-r.stopping:
			return
		case <-time.After(pause):
			pause = min(2*pause, maxAcceptPause)
		}
	}
}

// accept waits in the runtime's poller, so that an idle acceptor holds no thread.
func (l *listener) accept() (fd int, remote unix.Sockaddr, err error) {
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

// open hands a new connection to a processor.
func (r *Reactor) open(l *listener, fd int, remote unix.Sockaddr) {
	peer := requestchannel.Peer{Listener: l.name, Local: l.bound.Addr(), Remote: gnetsocket.SockaddrToTCPOrUnixAddr(remote)}
	if _, isUnix := remote.(*unix.SockaddrUnix); !isUnix {
		// These fail only for a connection that is already dead, which its first read will show.
		_ = gnetsocket.SetNoDelay(fd, 1)
		_ = unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_KEEPALIVE, 1)
		if local, err := unix.Getsockname(fd); err == nil {
			peer.Local = gnetsocket.SockaddrToTCPOrUnixAddr(local)
		}
	}
	s := &socket{fd: fd, quota: noQuota}
	r.sockets.Add(1)
	s.conn = r.channel.Open(peer, s, r.nextProcessor().responses)
	s.conn.Notify()
}
