//go:build darwin || dragonfly || freebsd || netbsd || openbsd

package reactor

import (
	"github.com/panjf2000/gnet/v2/pkg/netpoll"
	"golang.org/x/sys/unix"
)

const sendMore = 0

// canMoveSockets is false because gnet's poller cannot take a socket out of a kqueue.
const canMoveSockets = false

func eventOf(filter netpoll.IOEvent, flags netpoll.IOFlags) event {
	ended := flags&unix.EV_EOF != 0
	return event{
		readable:   netpoll.IsReadEvent(filter) || ended,
		writable:   netpoll.IsWriteEvent(filter),
		peerClosed: ended && netpoll.IsReadEvent(filter),
		failed:     ended && netpoll.IsWriteEvent(filter),
	}
}

// unreadBytes returns how much has arrived on a socket and not been read.
func unreadBytes(fd int) int {
	const fionread = 0x4004667f
	n, _ := unix.IoctlGetInt(fd, fionread)
	return n
}

// undeliveredBytes is not known here, so a gentle close waits only its minimum time.
func undeliveredBytes(int) int { return 0 }
