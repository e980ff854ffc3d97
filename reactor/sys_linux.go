package reactor

import (
	"github.com/panjf2000/gnet/v2/pkg/netpoll"
	"golang.org/x/sys/unix"
)

// sendMore holds a header back until the file region behind it can share its packet.
const sendMore = unix.MSG_MORE

const canMoveSockets = true

func eventOf(bits netpoll.IOEvent, _ netpoll.IOFlags) event {
	const ended = unix.EPOLLRDHUP | unix.EPOLLHUP | unix.EPOLLERR
	return event{
		readable:   bits&(unix.EPOLLIN|ended) != 0,
		writable:   bits&(unix.EPOLLOUT|unix.EPOLLHUP) != 0,
		peerClosed: bits&ended != 0,
		failed:     bits&unix.EPOLLERR != 0,
	}
}

// unreadBytes returns how much has arrived on a socket and not been read.
func unreadBytes(fd int) int {
	n, _ := unix.IoctlGetInt(fd, unix.SIOCINQ)
	return n
}

// undeliveredBytes returns how much has been written to a socket and not acknowledged.
func undeliveredBytes(fd int) int {
	n, _ := unix.IoctlGetInt(fd, unix.SIOCOUTQ)
	return n
}
