package planes_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/planes"
)

// watermark answers a call once its level has reached the call's correlation id. The body lists the keys.
type watermark struct {
	list   handlers.Waitlist[string]
	level  atomic.Int32
	tries  atomic.Int32
	parked chan struct{}
}

func serveWatermark(t *testing.T, timeout time.Duration) (*watermark, *server) {
	m := &watermark{parked: make(chan struct{}, 1024)}
	return m, serve(t, planes.Limits{}, raw(testKey, func(ctx context.Context, c *handlers.Call) error {
		defer func() { m.parked <- struct{}{} }()
		return m.list.Await(ctx, c, strings.Fields(string(c.Body())), timeout, func(_ context.Context, last bool) (bool, error) {
			level := m.level.Load()
			m.tries.Add(1)
			if level < 0 {
				return false, errors.New("the partition is gone")
			}
			done := level >= c.CorrelationID()
			if done || last {
				c.Append(fmt.Appendf(nil, "level %d, last %t", level, last))
			}
			return done, nil
		})
	}))
}

func TestWaitlistWakesEveryWaiterOnAnyOfItsKeys(t *testing.T) {
	m, srv := serveWatermark(t, never)
	waiters := map[string]*wire{"a b": srv.dial(), "b b c": srv.dial(), "d": srv.dial()}
	for keys, w := range waiters {
		w.send(request(testKey, 1, keys))
		receive(t, m.parked)
	}
	m.level.Store(1)
	m.list.Notify("b")
	assert.Equal(t, "level 1, last false", string(waiters["a b"].reply(1)))
	assert.Equal(t, "level 1, last false", string(waiters["b b c"].reply(1)))
	m.level.Store(2)
	m.list.Notify("d")
	assert.Equal(t, "level 2, last false", string(waiters["d"].reply(1)), "another key's change did not wake it")
}

func TestWaitlistMissesNoChangeThatRacesTheWait(t *testing.T) {
	m, srv := serveWatermark(t, never)
	w := srv.dial()
	for level := int32(1); level <= 500; level++ {
		tries := m.tries.Load()
		w.send(request(testKey, level, "a"))
		for deadline := time.Now().Add(patience); m.tries.Load() == tries; { // spinning lands the change right behind a try
			require.True(t, time.Now().Before(deadline))
			runtime.Gosched()
		}
		m.level.Store(level)
		m.list.Notify("a")
		w.reply(level)
	}
}

func TestWaitlistGivesALastTryAtItsTimeout(t *testing.T) {
	for _, timeout := range []time.Duration{-1, 0, shortDeadline} {
		_, srv := serveWatermark(t, timeout)
		w := srv.dial()
		w.send(request(testKey, 1, "a"))
		assert.Equal(t, "level 0, last true", string(w.reply(1)), "timeout %v", timeout)
	}
}

func TestWaitlistGivesALastTryAtShutdown(t *testing.T) {
	m, srv := serveWatermark(t, never)
	w := srv.dial()
	w.send(request(testKey, 1, "a"))
	receive(t, m.parked)
	stopped := shutDownInBackground(t, srv.Server.Server)
	assert.Equal(t, "level 0, last true", string(w.reply(1)))
	w.expectEOF()
	require.NoError(t, receive(t, stopped))
}

func TestWaitlistErrorClosesTheConnection(t *testing.T) {
	m, srv := serveWatermark(t, never)
	w := srv.dial()
	w.send(request(testKey, 1, "a"))
	receive(t, m.parked)
	m.level.Store(-1)
	m.list.Notify("a")
	w.expectEOF()
	srv.awaitLog("the partition is gone")
	srv.awaitEmpty()
}
