package upstream

import (
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// An Exchange is one request on a link, and in time its reply.
type Exchange struct {
	link          *Link
	correlationID int32
	expectsReply  bool
	patience      time.Duration

	// Guarded by the link's mutex.
	done     func() // until it has been called
	frame    []byte // until it is written
	reply    []byte // after its correlation id
	room     int64  // what the reply holds of its broker's replyRoom
	err      error
	released bool
}

// Result decodes the reply into resp, which is left alone if the request has none. Call it once,
// after done has been called.
func (x *Exchange) Result(resp kmsg.Response) error {
	defer x.Release()
	x.link.mu.Lock()
	reader, err := kbin.Reader{Src: x.reply}, x.err
	x.link.mu.Unlock()
	if err != nil || !x.expectsReply {
		return err
	}
	if resp.IsFlexible() && resp.Key() != kmsg.ApiVersions.Int16() { // whose header never has tags
		kmsg.SkipTags(&reader)
	}
	if !reader.Ok() || resp.ReadFrom(reader.Src) != nil {
		return fmt.Errorf("upstream sent a malformed %s v%d reply", kmsg.NameForKey(resp.Key()), resp.GetVersion())
	}
	return nil
}

// Release gives up the reply, whether or not it has come. The request is sent regardless.
func (x *Exchange) Release() {
	x.link.mu.Lock()
	defer x.link.mu.Unlock()
	x.link.broker.replyRoom.Release(x.room)
	x.reply, x.room, x.released = nil, 0, true
}

// finish does nothing after the first time. The link's mutex is held.
func (x *Exchange) finish(err error) {
	if done := x.done; done != nil {
		x.done, x.err = nil, err
		done()
	}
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
