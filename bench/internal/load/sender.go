package load

import (
	"cmp"
	"io"
	"syscall"
)

// sender writes a payload and parks until the socket is readable.
//
// A Read straight after a Write nearly always finds nothing and then parks,
// which wastes one system call in three. Writing from inside RawConn.Read skips
// it, and cannot miss the reply because the wait is armed before the write.
type sender struct {
	socket  syscall.RawConn
	step    func(fd uintptr) (done bool) // built once, as a closure would allocate on each call
	written bool
	err     error
}

func newSender(socket syscall.RawConn, w io.Writer, payload []byte) *sender {
	s := &sender{socket: socket}
	s.step = func(uintptr) bool {
		if s.written {
			return true
		}
		s.written = true
		_, s.err = w.Write(payload)
		return s.err != nil
	}
	return s
}

func (s *sender) sendAndWait() error {
	s.written = false
	err := s.socket.Read(s.step)
	return cmp.Or(s.err, err)
}
