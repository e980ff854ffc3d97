package planes_test

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kbin"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/internal/buffer"
	"github.com/sluice/sluice/planes"
	"github.com/sluice/sluice/planes/planestest"
)

// The model test plays a random script on one real connection, and holds what the handlers and the
// client saw against what the script allows. A seed fixes the script, but not the scheduler.

var modelSeeds = flag.Int("model.seeds", 60, "how many scripts the model test plays")

// An ending is how a script's connection ends.
type ending int

const (
	byHalfClose ending = iota
	byGarbage
	byHandlerError
	byShutdown
	byReset
	byForcedShutdown
	endings
)

// A step is one request, and what its handler does.
type step struct {
	key                     int16
	bodyBytes, replyBytes   int
	delays                  []time.Duration // zero stands for a wake-up
	fromFile, silent, fails bool
	releasesFrame, reserves bool
}

type script struct {
	steps  []step
	ending ending
	limits []planes.Limits // the first is in force at the start
	quotas [][]handlers.Quota
}

func newScript(random *rand.Rand, fileBytes int) *script {
	oneIn := func(n int) bool { return random.IntN(n) == 0 }
	size := func() int { return random.IntN([]int{10, 10, 300, 5000, fileBytes}[random.IntN(5)]) }
	keys := []int16{testKey, testKey, testKey, otherKey, quickKey}
	s := &script{ending: ending(random.IntN(int(endings)))}
	for range 1 + random.IntN(60) {
		next := step{key: keys[random.IntN(len(keys))], bodyBytes: size(), replyBytes: size(), fromFile: oneIn(4), silent: oneIn(8), releasesFrame: oneIn(3)}
		next.reserves = oneIn(3)
		for oneIn(3) {
			next.delays = append(next.delays, time.Duration(random.IntN(3))*300*time.Microsecond)
		}
		s.steps = append(s.steps, next)
	}
	s.steps[random.IntN(len(s.steps))].fails = s.ending == byHandlerError
	for range 1 + random.IntN(4) {
		s.limits = append(s.limits, planes.Limits{
			Processors: 1 + random.IntN(3), Workers: 1 + random.IntN(3), QueuedRequests: 1 + random.IntN(3),
			MaxOverlappingRequests: 1 + random.IntN(6), CloseGrace: patience,
		})
		var quotas []handlers.Quota
		if oneIn(3) {
			quotas = []handlers.Quota{{BytesIn: 2 << 20, BytesOut: 2 << 20}}
		}
		s.quotas = append(s.quotas, quotas)
	}
	return s
}

// A witness is the handler, and checks the server's promises to it as it goes.
type witness struct {
	*script
	t    *testing.T
	file *regionFile

	running    sync.Mutex // held while any of the connection's code runs
	started    int
	unfinished map[int]bool
	failedAt   int // how many had started when a handler failed
	mu         sync.Mutex
	outcomes   map[int]int
	closes     int
	progress   chan struct{} // a request has started
	sendPause  time.Duration // after each piece
}

func newWitness(t *testing.T, s *script, file *regionFile) *witness {
	w := &witness{script: s, t: t, file: file, unfinished: map[int]bool{}, outcomes: map[int]int{}}
	w.progress = make(chan struct{}, 2*len(w.steps))
	return w
}

func modelMux(h handlers.Handler) *handlers.Mux {
	return handlers.NewMux(raw(testKey, h).Overlapping(), raw(otherKey, h), raw(quickKey, h).Overlapping().NonBlocking())
}

// serveForSeed poisons freed buffers for even seeds, and reuses them as in production for odd ones.
func serveForSeed(t *testing.T, seed uint64, cfg planes.Config) *server {
	if seed%2 == 0 {
		return serveConfig(t, cfg)
	}
	require.False(t, buffer.Poisoning())
	cfg.Logger = slog.New(slog.DiscardHandler)
	srv := listenOrFail(t, cfg)
	inBackground(srv.Serve)
	return &server{Server: &planestest.Server{Server: srv}, t: t}
}

// halvedIfShort is for the tests that cost the most under the race detector.
func halvedIfShort(count int) int {
	if testing.Short() {
		return (count + 1) / 2
	}
	return count
}

// forEachSeed stops at the first seed that fails.
func forEachSeed(t *testing.T, seeds int, play func(t *testing.T, seed uint64)) {
	if os.Getenv("SLUICE_FULL") == "1" {
		seeds *= 50
	}
	for seed := range uint64(halvedIfShort(seeds)) {
		if !t.Run(fmt.Sprint(seed), func(t *testing.T) { play(t, seed) }) {
			break
		}
	}
}

// enter fails the test if other code of the connection is running.
func (w *witness) enter() (leave func()) {
	if !assert.True(w.t, w.running.TryLock(), "two of a connection's functions ran at once") {
		w.running.Lock()
	}
	return w.running.Unlock
}

func (w *witness) handle(ctx context.Context, c *handlers.Call) error {
	defer w.enter()()
	id := int(c.CorrelationID())
	assert.Equal(w.t, w.started, id, "requests start once each, in order")
	assert.Zero(w.t, w.failedAt, "request %d started after a failure", id)
	if w.started++; id == 0 {
		c.Conn().OnClose(func() { w.count(func() { w.closes++ }) })
	}
	s := w.steps[id]
	w.count(func() {
		for earlier := range w.unfinished {
			assert.True(w.t, s.key != otherKey && w.steps[earlier].key != otherKey, "request %d started while %d was parked", id, earlier)
		}
		w.unfinished[id] = true
	})
	c.OnDone(func(handlers.Outcome) {
		w.count(func() {
			w.outcomes[id]++
			delete(w.unfinished, id)
		})
	})
	w.progress <- struct{}{}
	if s.fromFile {
		c.AppendFile(w.file.region(id, s.replyBytes))
	}
	if s.silent {
		c.NoReply()
	}
	if s.releasesFrame {
		w.checkBody(c)
		c.ReleaseFrame()
	}
	return w.proceed(ctx, c, s, 0)
}

func (w *witness) proceed(ctx context.Context, c *handlers.Call, s step, delayed int) error {
	id := int(c.CorrelationID())
	if delayed < len(s.delays) {
		ran := false
		resume := func(ctx context.Context, _ handlers.WakeReason) error {
			defer w.enter()()
			assert.False(w.t, ran, "a delayed function of request %d ran twice", id)
			ran = true
			return w.proceed(ctx, c, s, delayed+1)
		}
		if s.delays[delayed] == 0 {
			go c.Delay(never, resume)()
		} else {
			c.Delay(s.delays[delayed], resume)
		}
		return nil
	}
	if !s.reserves {
		return w.finish(c, s)
	}
	returned := false
	defer func() { returned = true }()
	return c.Reserve(ctx, s.replyBytes, func(context.Context) error {
		if returned {
			defer w.enter()()
		}
		return w.finish(c, s)
	})
}

func (w *witness) finish(c *handlers.Call, s step) error {
	id := int(c.CorrelationID())
	w.count(func() { delete(w.unfinished, id) })
	if !s.releasesFrame {
		w.checkBody(c)
	}
	if s.fails {
		w.failedAt = w.started
		return errors.New("as scripted")
	}
	if !s.fromFile {
		c.Append(w.file.data[id:][:s.replyBytes])
	}
	return nil
}

func (w *witness) checkBody(c *handlers.Call) {
	id := c.CorrelationID()
	assert.True(w.t, bytes.Equal(w.file.data[id:][:w.steps[id].bodyBytes], c.Body()), "the body of request %d is damaged", id)
}

func (w *witness) count(update func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	update()
}

// repliesTo returns the stream that answers the first count requests, up to any that fails.
func (w *witness) repliesTo(count int) (stream []byte) {
	for id, s := range w.steps[:count] {
		if s.fails {
			break
		}
		if !s.silent {
			stream = append(stream, prefixed(kbin.AppendInt32(nil, int32(id)), w.file.data[id:][:s.replyBytes])...)
		}
	}
	return stream
}

// send writes the requests in pieces of random sizes.
func (w *witness) send(conn *wire, random *rand.Rand) {
	var stream []byte
	for id, s := range w.steps {
		stream = append(stream, prefixed(header(s.key, 0, int32(id)), w.file.data[id:][:s.bodyBytes])...)
	}
	if w.ending == byGarbage {
		stream = append(stream, "\xff\xff\xff\xff"...)
	}
	for len(stream) > 0 {
		n := min(len(stream), 1+random.IntN([]int{3, 50, 5000, 1 << 20}[random.IntN(4)]))
		if _, err := conn.Write(stream[:n]); err != nil {
			return // the script has ended the connection
		}
		stream = stream[n:]
		time.Sleep(w.sendPause)
	}
	if w.ending == byHalfClose {
		_ = conn.Conn.(interface{ CloseWrite() error }).CloseWrite()
	}
}

// readFitfully reads to the end, with pauses that let the server's output back up.
func readFitfully(conn io.Reader, random *rand.Rand, pauseOneIn int) (received []byte, err error) {
	for chunk := make([]byte, 64<<10); err == nil; {
		if random.IntN(pauseOneIn) == 0 {
			time.Sleep(time.Millisecond) // part of the script, and not a wait for anything
		}
		var n int
		n, err = conn.Read(chunk[:1+random.IntN(len(chunk))])
		received = append(received, chunk[:n]...)
	}
	return received, err
}

func TestModelOfOneConnection(t *testing.T) {
	const largest = 200 << 10
	file := newRegionFile(t, largest+100)
	forEachSeed(t, *modelSeeds, func(t *testing.T, seed uint64) {
		random := func(stream uint64) *rand.Rand { return rand.New(rand.NewPCG(seed, stream)) }
		newWitness(t, newScript(random(0), largest), file).play(seed, random)
	})
}

func (w *witness) play(seed uint64, random func(stream uint64) *rand.Rand) {
	mux := modelMux(w.handle)
	config := func(i int) planes.Config {
		listeners := []planes.Listener{{Addr: "127.0.0.1:0", SendBufferBytes: 64 << 10}}
		return planes.Config{Data: planes.Plane{Mux: mux, Listeners: listeners, Limits: w.limits[i], Quotas: w.quotas[i]}}
	}
	t, srv := w.t, serveForSeed(w.t, seed, config(0))
	conn := srv.dial()
	var (
		client   sync.WaitGroup
		received []byte
		readErr  error
		ended    = make(chan struct{})
	)
	defer client.Wait()
	defer conn.Close()
	client.Go(func() { w.send(conn, random(1)) })
	client.Go(func() {
		defer close(ended)
		received, readErr = readFitfully(conn, random(2), 16)
	})

	// Resize at random points among the requests, and then interrupt at another.
	events := random(3)
	for started, resized, last := 0, 0, 1+events.IntN(len(w.steps)); started < last; started++ {
		select {
		case <-w.progress:
		case <-ended:
		}
		if resized+1 < len(w.limits) && events.IntN(5) == 0 {
			resized++
			require.NoError(t, srv.Reconfigure(config(resized)))
		}
	}
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	switch w.ending {
	case byReset:
		conn.reset()
	case byForcedShutdown:
		cancel()
		_ = srv.Shutdown(ctx)
	case byShutdown:
		client.Go(func() { assert.NoError(t, srv.Shutdown(ctx)) })
	}
	<-ended
	require.NotErrorIs(t, readErr, os.ErrDeadlineExceeded, "the connection stalled: %+v", srv.Snapshot().Data)
	_ = conn.Close()
	client.Wait()
	srv.awaitEmpty()
	w.judge(received, readErr)
	stats := srv.Snapshot().Data
	assert.Zero(t, stats.ParkedCalls+stats.QueuedRequests+stats.QueuedResponses+stats.PausedConnections, "%+v", stats)
}

func (w *witness) judge(received []byte, readErr error) {
	defer w.enter()()
	t, due := w.t, w.repliesTo(w.started)
	assert.True(t, bytes.HasPrefix(due, received), "the replies are damaged or out of order")
	if w.ending < byReset {
		require.ErrorIs(t, readErr, io.EOF)
		assert.Len(t, received, len(due), "every request that ran is answered")
	}
	if w.ending <= byGarbage {
		assert.Len(t, w.steps, w.started, "every request runs")
	}
	w.count(func() {
		for id := range w.started {
			assert.Equal(t, 1, w.outcomes[id], "outcomes of request %d", id)
		}
		assert.Equal(t, 1, w.closes, "close hooks")
	})
	assert.Equal(t, w.file.lent.Load(), w.file.released.Load(), "regions released")
	assert.Zero(t, w.file.repeats.Load(), "repeated releases")
}
