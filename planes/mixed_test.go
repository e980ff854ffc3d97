package planes_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kbin"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/planes"
)

// What a request asks of actOut, in its first byte. The reply's length follows.
const (
	fromFile = 1 << iota
	wokenLater
	timingOut
	silently
)

func actOut(f *regionFile) handlers.Handler {
	return func(ctx context.Context, c *handlers.Call) error {
		how, length := c.Body()[0], int(binary.BigEndian.Uint32(c.Body()[1:]))
		finish := func(context.Context, handlers.WakeReason) error {
			if how&fromFile != 0 {
				c.AppendFile(f.region(0, length))
			} else {
				c.Append(f.data[:length])
			}
			if how&silently != 0 {
				c.NoReply()
			}
			return nil
		}
		switch {
		case how&wokenLater != 0:
			go c.Delay(never, finish)()
		case how&timingOut != 0:
			c.Delay(100*time.Microsecond, finish)
		default:
			return finish(ctx, handlers.Woken)
		}
		return nil
	}
}

// randomConversation returns requests for actOut, and a function that reads and checks their replies.
func randomConversation(random *rand.Rand, f *regionFile) (stream []byte, check func(io.Reader) error) {
	size := func() int { return random.IntN([]int{10, 100, 5000, len(f.data)}[random.IntN(4)]) }
	keys := []int16{testKey, testKey, testKey, otherKey, quickKey, quickKey}
	var replies [][2]int // id and length
	for id := range 100 {
		how, length := byte(random.IntN(16)&random.IntN(16)), size()
		body := append(kbin.AppendInt32([]byte{how}, int32(length)), f.data[:size()]...)
		stream = append(stream, prefixed(header(keys[random.IntN(len(keys))], 0, int32(id)), body)...)
		if how&silently == 0 {
			replies = append(replies, [2]int{id, length})
		}
	}
	return stream, func(r io.Reader) error {
		got := make([]byte, 8+len(f.data))
		for _, reply := range replies {
			want := prefixed(kbin.AppendInt32(nil, int32(reply[0])), f.data[:reply[1]])
			if _, err := io.ReadFull(r, got[:len(want)]); err != nil {
				return fmt.Errorf("reading reply %d: %w", reply[0], err)
			}
			if !bytes.Equal(want, got[:len(want)]) {
				return fmt.Errorf("reply %d: %w", reply[0], errWrongReply)
			}
		}
		return nil
	}
}

var errWrongReply = errors.New("wrong or out of order")

func TestRandomMixOfCallsIsAnsweredInOrderUnderAnyLimits(t *testing.T) {
	for name, limits := range map[string]planes.Limits{
		"defaults":     {},
		"one of each":  {Processors: 1, Workers: 1, QueuedRequests: 1},
		"short queue":  {QueuedRequests: 2, MaxOverlappingRequests: 2},
		"small budget": {BudgetBytes: 1 << 20},
	} {
		t.Run(name, func(t *testing.T) {
			f := newRegionFile(t, 200<<10)
			srv := serve(t, limits, raw(testKey, actOut(f)).Overlapping(), raw(otherKey, actOut(f)),
				raw(quickKey, actOut(f)).Overlapping().NonBlocking())
			var clients []<-chan error
			for seed := range uint64(halvedIfShort(12)) {
				stream, check := randomConversation(rand.New(rand.NewPCG(seed, 0)), f)
				w := srv.dial()
				w.sendInBackground(stream)
				clients = append(clients, inBackground(func() error {
					defer w.Close()
					return check(w)
				}))
			}
			var cutShort int64
			for _, finished := range clients {
				if err := <-finished; err != nil {
					require.NotErrorIs(t, err, errWrongReply)
					require.NotErrorIs(t, err, os.ErrDeadlineExceeded, "%+v", srv.Snapshot().Data)
					cutShort++
				}
			}
			f.expectEachReleasedOnce(srv)
			// On a busy machine, a client can be slow enough to be taken for a stalled one.
			assert.LessOrEqual(t, cutShort, srv.Snapshot().Data.Closes["memory_pressure"])
		})
	}
}
