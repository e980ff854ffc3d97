package reactor

import (
	"errors"
	"fmt"
	"io"
	"net/netip"
	"os"

	gnetio "github.com/panjf2000/gnet/v2/pkg/io"
	"golang.org/x/sys/unix"

	"github.com/sluice/sluice/internal/buffer"
	"github.com/sluice/sluice/internal/clock"
	"github.com/sluice/sluice/requestchannel"
)

// socket is a connection's descriptor. It belongs to one processor; whichever goroutine is the
// connection's writer borrows only Write and SendFile.
type socket struct {
	fd    int
	conn  *requestchannel.Conn
	alarm clock.Alarm
	state socketState

	listener *Listener
	address  netip.Addr // that it counts against, if any
	tls      *tlsLayer  // nil for plain text
	adopted  bool       // by its present processor

	consideredIn uint8 // the processor's period in which it last might have been moved

	readable   bool // edges are not repeated, so this remembers one until a read uses it up
	peerClosed bool
	sawEOF     bool
	drainBytes int // bytes still to be read before a shutdown, or notDraining

	lingerBy, giveUpBy clock.Instant
}

type socketState uint8

const (
	stateProxyHeader socketState = iota
	stateHello                   // waiting for the first TLS record
	stateHandshake
	stateOpen
	stateDiscarding // input is thrown away while the last replies go out
	stateLingering  // and after they have
	stateClosed
)

const notDraining = -1

var errDrained = errors.New("everything received before the shutdown has been read")

// Ring has the processor check the socket's deadlines.
func (s *socket) Ring() { s.conn.WakeProcessor() }

// input returns where requests are read from, and whether it may have any bytes.
func (s *socket) input() (src io.Reader, ready bool) {
	if s.tls != nil {
		return s.tls, s.readable || s.tls.buffered
	}
	return s, s.readable
}

// peek returns the first bytes that have arrived, without using them up.
func (s *socket) peek(scratch []byte) []byte {
	n, _ := retry(func() (int, error) {
		n, _, err := unix.Recvfrom(s.fd, scratch, unix.MSG_PEEK)
		return n, err
	})
	return scratch[:max(n, 0)]
}

// Read never waits: it returns requestchannel.ErrWouldBlock instead.
func (s *socket) Read(p []byte) (int, error) {
	if s.drainBytes == 0 {
		return 0, errDrained
	}
	n, err := receive(s.fd, p)
	switch {
	case n > 0:
	case errors.Is(err, unix.EINTR):
		return s.Read(p)
	case errors.Is(err, unix.EAGAIN):
		s.readable = false
		return 0, requestchannel.ErrWouldBlock
	case err != nil:
		s.readable, s.sawEOF = false, true
		return 0, requestchannel.ErrPeerGone
	default:
		s.readable, s.sawEOF = false, true
		return 0, io.EOF
	}
	if s.drainBytes != notDraining {
		s.drainBytes = max(s.drainBytes-n, 0)
	} else if n < len(p) && !s.peerClosed {
		s.readable = false // a short read empties the socket, so the next byte raises a new edge
	}
	return n, nil
}

// Write implements requestchannel.Transport.
func (s *socket) Write(chunks [][]byte, more bool) (int, error) {
	if s.tls != nil {
		return s.tls.write(chunks)
	}
	switch {
	case more:
		return writeResult(retry(func() (int, error) { return unix.SendmsgBuffers(s.fd, chunks, nil, nil, sendMore) }))
	case len(chunks) == 1:
		return s.sendOne(chunks[0])
	default:
		return writeResult(retry(func() (int, error) { return gnetio.Writev(s.fd, chunks) }))
	}
}

func (s *socket) sendOne(p []byte) (int, error) {
	n, err := send(s.fd, p)
	if err != nil && errors.Is(err, unix.EINTR) {
		return s.sendOne(p)
	}
	return writeResult(n, err)
}

func writeResult(n int, err error) (int, error) {
	switch {
	case err == nil:
		return n, nil
	case errors.Is(err, unix.EAGAIN):
		return 0, requestchannel.ErrWouldBlock
	default:
		return 0, requestchannel.ErrPeerGone
	}
}

// SendFile implements requestchannel.Transport.
func (s *socket) SendFile(file *os.File, offset int64, length int) (n int, err error) {
	if s.tls != nil {
		return s.tls.sendFile(file, offset, length)
	}
	raw, err := file.SyscallConn()
	if err != nil {
		return 0, err
	}
	closedErr := raw.Control(func(source uintptr) {
		n, err = retry(func() (int, error) {
			from := offset
			sent, err := unix.Sendfile(s.fd, int(source), &from, length)
			if sent > 0 { // the BSDs report a partial send together with an error
				return sent, nil
			}
			return 0, err
		})
	})
	switch {
	case closedErr != nil:
		return 0, fmt.Errorf("sending %s: %w", file.Name(), closedErr)
	case n > 0:
		return n, nil
	case err == nil:
		return 0, errFileEnded(file, offset)
	case errors.Is(err, unix.EAGAIN):
		return 0, requestchannel.ErrWouldBlock
	case errors.Is(err, unix.EPIPE), errors.Is(err, unix.ECONNRESET),
		errors.Is(err, unix.ENOTCONN), errors.Is(err, unix.ETIMEDOUT):
		return 0, requestchannel.ErrPeerGone
	default: // some file systems, and some BSDs, have no sendfile; nor does it say which side failed
		return s.copyFile(file, offset, length)
	}
}

// copyFile sends the start of a range through a buffer.
func (s *socket) copyFile(file *os.File, offset int64, length int) (int, error) {
	plain := buffer.Get(sealBytes)
	defer buffer.Put(plain)
	plain.B = plain.B[:min(length, sealBytes)]
	n, err := file.ReadAt(plain.B, offset)
	switch {
	case errors.Is(err, io.EOF):
		return 0, errFileEnded(file, offset+int64(n))
	case err != nil:
		return 0, fmt.Errorf("sending a file region: %w", err)
	}
	return s.Write([][]byte{plain.B}, false)
}

func errFileEnded(file *os.File, offset int64) error {
	return fmt.Errorf("%s ends at or before byte %d, inside a region being sent", file.Name(), offset)
}

func retry(call func() (int, error)) (int, error) {
	for {
		if n, err := call(); !errors.Is(err, unix.EINTR) {
			return n, err
		}
	}
}
