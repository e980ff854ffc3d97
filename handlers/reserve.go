package handlers

import (
	"context"
	"fmt"
	"math"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/internal/budget"
	"github.com/sluice/sluice/internal/clock"
	"github.com/sluice/sluice/requestchannel"
)

// A reply up to this size is not worth reserving for.
const unreservedBytes = 64 << 10

// Reserve sets aside bytes of the plane's budget for the reply, and then runs build. If there is
// room, build runs at once. If not, the call waits its turn without holding a worker. Like a
// handler, build completes the reply, returns an error, or waits again, as with [Go].
//
// The bytes count against the budget until the reply has been made or the call has ended. So
// reserve when the size is known, and not before a long poll. A second Reserve replaces the first.
// Up to 64 KiB never waits. More is given only to a connection's oldest unanswered call. Replies of
// more than 1 MiB take turns in a share of their own, where one of any size is served in the end.
//
// A handler or a delayed function returns Reserve's result. Build is skipped whenever a delayed
// function would be; see [Call.Delay]. If the call's deadline passes first, the call fails.
func (c *Call) Reserve(ctx context.Context, bytes int, build func(context.Context) error) error {
	conn := c.conn
	oldest := conn.pending.Len() == 0 || conn.pending.At(0) == c
	bytes = min(bytes, math.MaxInt32) // no frame is larger
	c.lowerForecast()
	c.reservation = reservation{}
	if oldest {
		conn.pipe.Unreserve()
	}
	if bytes <= unreservedBytes {
		return build(ctx)
	}
	if oldest && !conn.backlogged && conn.pipe.Reserve(bytes) {
		c.reservation.bytes = bytes
		return build(ctx)
	}
	d := c.delayUntil(c.limit(ctx, clock.Never), func(ctx context.Context, _ WakeReason) error {
		if c.reservation.bytes == 0 {
			return fmt.Errorf("waiting for %d bytes of the budget: %w", bytes, context.DeadlineExceeded)
		}
		return build(ctx)
	})
	d.wantedBytes = bytes
	c.keepValues(ctx)
	return nil
}

// reservation is the part of the budget that a call holds for its reply.
type reservation struct {
	bytes   int
	guessed bool // by a forecast, and not asked for with Reserve
}

// replySizeHint lets a Fetch that has reserved be encoded without growing its buffer. It goes by the
// response, since the reservation may be far more, and would then be held until the client had read.
func (c *Call) replySizeHint() int {
	const headerBytes = 128 // more than a response, a topic or a partition usually takes
	fetched, isFetch := c.response.(*kmsg.FetchResponse)
	if !isFetch || c.reservation.bytes == 0 {
		return int(c.route.replyHint.Load())
	}
	bytes := headerBytes
	for _, topic := range fetched.Topics {
		bytes += headerBytes + len(topic.Topic)
		for i := range topic.Partitions {
			bytes += headerBytes + len(topic.Partitions[i].RecordBatches)
		}
	}
	return bytes
}

func (c *Call) unreserve() {
	if c.reservation.bytes > 0 {
		c.reservation = reservation{}
		c.conn.pipe.Unreserve()
	}
}

// forecast stands in for Reserve on an API whose handler makes large replies without it. Its calls
// reserve the size of the last such reply, except on connections whose own last reply was small.
type forecast struct {
	bytes     atomic.Int64
	misjudged atomic.Bool // one of those connections has had a large reply after all
}

// forecasts has an entry for each of Kafka's keys. The other keys share the second half.
type forecasts [256]forecast

// keySet is a set of API keys. Some keys share a bit, which at worst makes a guess wrong.
type keySet uint64

func keyBit(key int16) keySet { return 1 << (uint16(key) % 64) }

func forecastIndex(key int16) uint8 {
	if uint16(key) < 128 {
		return uint8(key)
	}
	return uint8(key) | 128
}

// expectedReply returns what a call must reserve before it runs, which is nearly always 0.
func (c *Conn) expectedReply(key int16) int {
	f := &c.pool.forecasts[forecastIndex(key)]
	bytes := int(f.bytes.Load())
	if bytes == 0 || c.smallReplies&keyBit(key) == 0 {
		return bytes
	}
	if !f.misjudged.Load() {
		return 0
	}
	if c.pipe.LargeRepliesOverflow() {
		return bytes // or a crowd of quiet consumers could all be sent a burst at once
	}
	f.misjudged.Store(false)
	return 0
}

// noteReplySize corrects the forecast by a call's finished reply.
func (c *Call) noteReplySize() {
	f, small, bit := &c.conn.pool.forecasts[forecastIndex(c.key)], &c.conn.smallReplies, keyBit(c.key)
	bytes := c.reply.Len() + c.reply.Regions()*requestchannel.RegionCostBytes
	announced := !c.reservation.guessed && c.reservation.bytes >= bytes/2
	if budget.IsLarge(bytes) && !announced {
		f.bytes.Store(int64(bytes))
		if *small&bit != 0 {
			f.misjudged.Store(true)
		}
		*small &^= bit
		return
	}
	*small |= bit
	c.lowerForecast()
}

// lowerForecast halves a guess that the call has had no need of.
func (c *Call) lowerForecast() {
	if !c.reservation.guessed {
		return
	}
	lower := c.reservation.bytes / 2
	if !budget.IsLarge(lower) {
		lower = 0
	}
	c.conn.pool.forecasts[forecastIndex(c.key)].bytes.CompareAndSwap(int64(c.reservation.bytes), int64(lower))
}
