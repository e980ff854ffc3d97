package upstream

import (
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/internal/buffer"
	"github.com/sluice/sluice/protocol"
	"github.com/sluice/sluice/reactor/client"
)

const (
	// smallReplyBytes is the most that is read without asking the sender for room.
	smallReplyBytes = 64 << 10

	largestPooledBytes = 4 << 20
)

var errTooMuchAbandoned = errors.New("too many requests of clients that have left are waiting to be written")

// An Exchange is one request on a link, and in time its reply.
type Exchange struct {
	link         *Link
	request      client.RawRequest
	expectsReply bool
	patience     time.Duration
	cost         int // of the request, in memory
	wake         func()

	// Guarded by the link's mutex.
	body      Body           // until it has been written
	charged   bool           // cost is held of the dialer's abandoned allowance
	wanted    int            // the size of a reply that waits to be admitted
	space     *buffer.Buffer // which holds reply
	reply     []byte
	settled   bool // the broker has nothing more to do for it
	done      bool // the sender has its result
	err       error
	abandoned bool
}

// A Body is an encoded request. A link calls Free once it has no more use for the bytes.
type Body struct {
	Bytes []byte
	Free  func()
}

// Encode returns the body of req, which takes about sizeHint bytes.
func Encode(req kmsg.Request, sizeHint int) Body {
	space := buffer.Get(sizeHint)
	space.B = req.AppendTo(space.B)
	return Body{Bytes: space.B, Free: func() { buffer.Put(space) }}
}

func newExchange(l *Link, req kmsg.Request, body Body, clientID string, wake func()) *Exchange {
	x := &Exchange{
		link: l, expectsReply: expectsReply(req), patience: patience(req), wake: wake,
		body: body, cost: max(cap(body.Bytes), buffer.Capacity(len(body.Bytes))) + exchangeBytes,
	}
	x.request = client.RawRequest{
		API: protocol.API{Key: req.Key()}, Version: req.GetVersion(), ClientID: clientID,
		Allocate: x.allocate, Arrived: x.arrived,
	}
	return x
}

// Progress says what the sender was woken for: to take the result, or to find room for a reply of
// wantedBytes and then call Admit. A wake may also be for neither.
func (x *Exchange) Progress() (done bool, wantedBytes int) {
	x.link.mu.Lock()
	defer x.link.mu.Unlock()
	return x.done, x.wanted
}

// Admit lets a large reply be read. Until then it stays with the broker.
func (x *Exchange) Admit() {
	x.link.mu.Lock()
	defer x.link.mu.Unlock()
	x.endWait()
}

// endWait needs the link's mutex.
func (x *Exchange) endWait() {
	if x.wanted > 0 {
		x.wanted = 0
		signal(x.link.admitted)
	}
}

// Result decodes the reply into resp, whose byte fields are valid until Release. If the request has
// no reply, resp is left alone.
func (x *Exchange) Result(resp kmsg.Response) error {
	x.link.mu.Lock()
	reply, err := x.reply, x.err
	x.reply = nil
	if len(reply) > largestPooledBytes {
		x.space = nil // so that it lasts until resp is encoded, and not until a slow client has read that
	}
	x.link.mu.Unlock()
	if err != nil || !x.expectsReply {
		return err
	}
	if resp.ReadFrom(reply) != nil {
		return fmt.Errorf("upstream sent a malformed %s v%d reply", kmsg.NameForKey(resp.Key()), resp.GetVersion())
	}
	return nil
}

// Release gives up the reply, whether or not it has come. A request that has not been written yet
// still is, if the allowance for such requests has room. If not, the link is cut.
func (x *Exchange) Release() {
	l := x.link
	l.mu.Lock()
	defer l.mu.Unlock()
	if x.done {
		x.freeSpace()
		return
	}
	x.abandoned = true
	x.endWait()
	if x.body.Free != nil {
		x.charged = l.dialer.abandoned.TryAcquire(int64(x.cost))
		if !x.charged {
			l.cut(errTooMuchAbandoned)
		}
	}
}

// allocate runs on the link's reader. It skips a reply that nobody wants.
func (x *Exchange) allocate(size int) ([]byte, error) {
	l := x.link
	l.mu.Lock()
	defer l.mu.Unlock()
	if size > smallReplyBytes && !x.abandoned {
		x.awaitAdmission(size)
	}
	if x.abandoned || l.ctx.Err() != nil {
		return nil, l.ctx.Err()
	}
	x.space = buffer.Get(size)
	return x.space.B[:size], nil
}

// awaitAdmission is called with the link's mutex held, and lets go of it meanwhile.
func (x *Exchange) awaitAdmission(size int) {
	l := x.link
	x.wanted = size
	x.wake()
	l.watchdog.Stop() // the wait is not the broker's fault
	l.mu.Unlock()
	select {
	case <-l.admitted:
	case <-l.ctx.Done():
	}
	l.mu.Lock()
	l.watchdog.Reset(stallTimeout)
}

// arrived runs on the link's reader.
func (x *Exchange) arrived(reply []byte) {
	x.link.mu.Lock()
	defer x.link.mu.Unlock()
	x.reply = reply
	if x.abandoned {
		x.freeSpace()
	}
	x.link.settle(x)
}

// The rest need the link's mutex.

// finish does nothing after the first time.
func (x *Exchange) finish(err error) {
	if !x.done {
		x.done, x.err, x.wanted = true, err, 0
		x.wake()
	}
}

func (x *Exchange) freeBody() {
	x.body.Free()
	x.body = Body{}
	if x.charged {
		x.link.dialer.abandoned.Release(int64(x.cost))
	}
}

func (x *Exchange) freeSpace() {
	if x.space != nil {
		buffer.Put(x.space)
	}
	x.space, x.reply = nil, nil
}

// patience returns how long a healthy broker may take over req once it has reached it.
func patience(req kmsg.Request) time.Duration {
	const longestWait = 30 * time.Minute
	var wait time.Duration
	switch req := req.(type) {
	case *kmsg.FetchRequest:
		wait = time.Duration(req.MaxWaitMillis) * time.Millisecond
	case *kmsg.JoinGroupRequest, *kmsg.SyncGroupRequest:
		wait = longestWait // these wait for other members, whose timeouts the request does not show
	case kmsg.TimeoutRequest:
		wait = time.Duration(req.Timeout()) * time.Millisecond
	}
	return stallTimeout + min(max(wait, 0), longestWait)
}

func expectsReply(req kmsg.Request) bool {
	produce, ok := req.(*kmsg.ProduceRequest)
	return !ok || produce.Acks != 0
}
