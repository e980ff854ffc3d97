package reactor

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"os"
	"sync"
	"time"

	"github.com/sluice/sluice/internal/buffer"
	"github.com/sluice/sluice/requestchannel"
)

const (
	// sealBytes is how much of a reply is encrypted at a time.
	sealBytes = 60 << 10

	// maxSealedBytes bounds the records that the client's own messages, such as key updates, make us queue.
	maxSealedBytes = 128 << 10

	// recordsPerRead keeps a stream of tiny records from holding a processor.
	recordsPerRead = 16
)

// tlsLayer runs crypto/tls over a non-blocking socket. A tls.Conn survives a temporary error from
// a read, so the processor can read records as they come. It does not survive one from a write, so
// it writes into a buffer, which is then sent like any other bytes.
type tlsLayer struct {
	socket    *socket
	conn      *tls.Conn
	handshake *handshake // nil once it is over

	early    []byte // the processor's: read during the handshake, and not used by it
	buffered bool   // the processor's: conn may hold input, for which no edge will come

	records      recordScanner // of whoever reads conn
	inputCharged int           // the processor's: to the budget, for the input that conn holds

	unconfirmed int // the writer's: plain bytes whose records have not all been sent

	mu     sync.Mutex
	sealed *buffer.Buffer // records to send, or nil
	sent   int            // of those

	sealedCharged int // to the budget, while the socket refuses them
}

func newTLSLayer(s *socket, cfg *tls.Config, all *handshakes) *tlsLayer {
	t := &tlsLayer{socket: s}
	t.conn = tls.Server(wire{t}, cfg)
	all.begin(t)
	return t
}

// Read decrypts as much as has arrived and fits.
func (t *tlsLayer) Read(p []byte) (n int, err error) {
	for records := 0; records < recordsPerRead && n < len(p) && err == nil; records++ {
		var more int
		more, err = t.conn.Read(p[n:])
		n += more
	}
	t.buffered = !errors.Is(err, errNotYet)
	if !t.buffered {
		err = requestchannel.ErrWouldBlock
	}
	pending := 0
	if t.records.missing > 0 || (n == len(p) && t.records.headerSeen == 0) {
		pending = t.records.length
	}
	t.recharge(&t.inputCharged, pending)
	if n > 0 {
		return n, nil // a lasting error comes again
	}
	return 0, err
}

func (t *tlsLayer) recharge(charged *int, bytes int) {
	t.socket.conn.Charge(bytes - *charged)
	*charged = bytes
}

// write reports plain bytes as written only once their records have all been sent. Until then the
// caller keeps offering the same bytes, and goes on counting them against the budget.
func (t *tlsLayer) write(chunks [][]byte) (int, error) {
	if t.unconfirmed == 0 {
		for _, chunk := range chunks {
			n, err := t.conn.Write(chunk[:min(len(chunk), sealBytes-t.unconfirmed)])
			if err != nil {
				return 0, requestchannel.ErrPeerGone
			}
			t.unconfirmed += n
		}
	}
	if err := t.flush(); err != nil {
		return 0, err
	}
	n := t.unconfirmed
	t.unconfirmed = 0
	return n, nil
}

func (t *tlsLayer) sendFile(file *os.File, offset int64, length int) (int, error) {
	if t.unconfirmed > 0 {
		return t.write(nil)
	}
	return t.socket.copyFile(file, offset, length)
}

// flush sends the sealed records. It holds the lock for non-blocking writes only.
func (t *tlsLayer) flush() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	for t.sealed != nil {
		n, err := t.socket.sendOne(t.sealed.B[t.sent:])
		if err != nil {
			t.recharge(&t.sealedCharged, cap(t.sealed.B))
			return err
		}
		t.sent += n
		if t.sent == len(t.sealed.B) {
			t.recharge(&t.sealedCharged, 0)
			buffer.Put(t.sealed)
			t.sealed, t.sent = nil, 0
		}
	}
	return nil
}

// sayGoodbye sends close_notify if the socket has room, so that the client sees a clean end.
func (t *tlsLayer) sayGoodbye() {
	if t.handshake == nil {
		_ = t.conn.CloseWrite()
	}
	_ = t.flush()
}

func (t *tlsLayer) close() {
	if t.handshake != nil {
		t.handshake.cancel()
	}
	t.recharge(&t.inputCharged, 0)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.recharge(&t.sealedCharged, 0)
}

// recordScanner follows the boundaries of incoming records. Package tls makes room for a whole
// record as soon as it has the header, and does not say when it is holding part of one.
type recordScanner struct {
	headerSeen int // bytes of the next header
	length     int // of the latest record
	missing    int // of that
}

func (r *recordScanner) scan(data []byte) {
	for len(data) > 0 {
		if r.missing > 0 {
			n := min(r.missing, len(data))
			r.missing, data = r.missing-n, data[n:]
			continue
		}
		r.length = int(uint16(r.length)<<8 | uint16(data[0])) // a header ends with the length
		r.headerSeen, data = r.headerSeen+1, data[1:]
		if r.headerSeen == tlsHeaderBytes {
			r.headerSeen, r.missing = 0, r.length
		}
	}
}

// wire is the connection that crypto/tls sees.
type wire struct{ *tlsLayer }

// errNotYet is temporary, which is what makes a tls.Conn keep its state.
var errNotYet net.Error = notYet{}

type notYet struct{}

func (notYet) Error() string   { return "no more has arrived yet" }
func (notYet) Timeout() bool   { return true }
func (notYet) Temporary() bool { return true }

func (w wire) Read(p []byte) (int, error) {
	n, err := w.read(p)
	w.records.scan(p[:n])
	return n, err
}

func (w wire) read(p []byte) (int, error) {
	switch {
	case w.handshake != nil:
		return w.handshake.read(p)
	case len(w.early) > 0:
		n := copy(p, w.early)
		w.early = w.early[n:]
		if len(w.early) == 0 {
			w.early = nil
		}
		return n, nil
	case !w.socket.readable:
		return 0, errNotYet
	}
	n, err := w.socket.Read(p)
	if errors.Is(err, requestchannel.ErrWouldBlock) {
		return 0, errNotYet
	}
	return n, err
}

func (w wire) Write(p []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.sealed == nil {
		w.sealed = buffer.Get(len(p))
	}
	size := len(w.sealed.B) + len(p)
	if size > maxSealedBytes {
		return 0, fmt.Errorf("the client has left more than %d bytes of TLS records unread", maxSealedBytes)
	}
	w.sealed = buffer.Grow(w.sealed, size)
	w.sealed.B = append(w.sealed.B, p...)
	return len(p), nil
}

func (w wire) LocalAddr() net.Addr  { return w.socket.conn.Peer.Local }
func (w wire) RemoteAddr() net.Addr { return w.socket.conn.Peer.Remote }

// The processor closes the socket and keeps its deadlines.
func (wire) Close() error                     { return nil }
func (wire) SetDeadline(time.Time) error      { return nil }
func (wire) SetReadDeadline(time.Time) error  { return nil }
func (wire) SetWriteDeadline(time.Time) error { return nil }
