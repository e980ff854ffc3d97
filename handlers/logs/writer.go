package logs

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sluice/sluice/handlers/logs/internal/reject"
	"github.com/sluice/sluice/internal/clock"
	"github.com/sluice/sluice/protocol/records"
)

const (
	maxChunkBytes  = 1 << 20
	maxAppendBytes = 32 << 20

	// A batch of ownChunkBytes joins no chunk, so that it is copied once and outside the writer's lock.
	ownChunkBytes = 32 << 10

	maxLinger = 25 * time.Millisecond

	// A failed append is sent again after a wait that doubles between these.
	minRetryWait, maxRetryWait = time.Millisecond, time.Second

	// patience is how long appends may fail before new writes are refused. A producer that is not
	// idempotent may reorder what it has to send again, so a brief failure is better waited out.
	patience = time.Second
)

var (
	errStorage = &records.Error{
		Code: kerr.KafkaStorageError, Reason: "the server cannot use its store; its log has the cause",
	}
	errBacklog = reject.With(kerr.KafkaStorageError, "too many writes are waiting for the store")
	errStopped = reject.With(kerr.NotLeaderForPartition, "this server no longer owns the store")
)

// A log is the writer's view of one of the store's.
type log struct {
	name    string
	durable atomic.Int64 // the offsets below it are stored
	changed func()       // is called when durable has risen; it must not block

	slot int // where its last chunk is in the queue, if it is; guarded by writer.mu

	// Guarded by cache.mu.
	tail    []Chunk
	evicted int // bytes that have left tail, and that its array may still hold
}

// A writer groups the batches of all logs into appends. What it accepts is stored in the end, unless
// the endpoint stops. No chunk counts as stored before those that were opened ahead of it.
type writer struct {
	*owner
	cache    *cache
	maxBytes int64

	backlog atomic.Int64 // bytes accepted and not yet stored
	failing atomic.Bool  // for longer than patience
	wake    signal

	impatient bool // it stops the endpoint rather than become failing

	turn        sync.Mutex // held across an append; guards this group
	spare       queue
	appendBytes int // the most that one append is given

	mu               sync.Mutex
	queue            queue
	accepted, stored int64         // counts of batches
	wanted           int64         // run is woken when accepted reaches it
	progress         chan struct{} // closed when stored rises; nil if nobody waits
}

type queue struct {
	chunks []Chunk
	logs   []*log // of each chunk
}

// admit says why a client's write cannot be accepted now.
func (w *writer) admit() error {
	switch {
	case w.life.Err() != nil:
		return errStopped
	case w.failing.Load():
		return errStorage
	case w.backlog.Load() >= w.maxBytes:
		return errBacklog
	}
	return nil
}

// add copies a batch that has been given the log's next offsets. Calls for one log must not overlap.
// Call kick afterwards, with no lock held that a log's changed function takes.
func (w *writer) add(l *log, b records.Batch) {
	chunk := Chunk{Log: l.name, Offset: b.BaseOffset(), End: b.LastOffset() + 1}
	if len(b) >= ownChunkBytes || w.instant {
		chunk.Data = bytes.Clone(b)
	}
	w.backlog.Add(int64(len(b)))
	w.mu.Lock()
	defer w.mu.Unlock()
	w.accepted++
	if w.accepted == w.wanted {
		w.wake.raise()
	}
	if chunk.Data == nil {
		if open := w.queue.endingAt(l, chunk.Offset); open != nil && len(open.Data)+len(b) <= maxChunkBytes {
			open.Data, open.End = append(open.Data, b...), chunk.End
			return
		}
		chunk.Data = bytes.Clone(b)
	}
	l.slot = len(w.queue.chunks)
	w.queue.chunks = append(w.queue.chunks, chunk)
	w.queue.logs = append(w.queue.logs, l)
}

func (q *queue) endingAt(l *log, offset int64) *Chunk {
	if l.slot < len(q.logs) && q.logs[l.slot] == l && q.chunks[l.slot].End == offset {
		return &q.chunks[l.slot]
	}
	return nil
}

// kick does run's work for a store that never blocks, which saves two hand-offs for each request.
func (w *writer) kick() {
	if w.instant {
		w.flush()
	}
}

// sync waits until all that has been accepted is stored.
func (w *writer) sync(ctx context.Context) error {
	w.kick()
	w.mu.Lock()
	target := w.accepted
	for w.stored < target {
		if w.progress == nil {
			w.progress = make(chan struct{})
		}
		progress := w.progress
		w.mu.Unlock()
		select {
		case <-progress:
		case <-ctx.Done():
			return ctx.Err()
		case <-w.life.Done():
			return context.Cause(w.life)
		}
		w.mu.Lock()
	}
	w.mu.Unlock()
	return nil
}

// run appends until the endpoint stops. Producers answer an append with their next batches, and
// without the linger those would just miss the next append, which halves their rate.
func (w *writer) run() {
	for w.gather(1, nil) {
		began := time.Now()
		outstanding := w.flush()
		w.gather(outstanding, time.After(min(time.Since(began)/2, maxLinger)))
	}
}

// gather waits until so many batches are not yet stored, or for the timeout.
func (w *writer) gather(batches int64, timeout <-chan time.Time) (alive bool) {
	for w.life.Err() == nil {
		w.mu.Lock()
		w.wanted = w.stored + batches
		enough := w.accepted >= w.wanted
		w.mu.Unlock()
		if enough {
			return true
		}
		select {
		case <-w.wake:
		case <-timeout:
			return true
		case <-w.life.Done():
		}
	}
	return false
}

// flush stores the queue. It returns how many batches were outstanding just before it said so.
func (w *writer) flush() (outstanding int64) {
	w.turn.Lock()
	defer w.turn.Unlock()
	w.mu.Lock()
	taken, through := w.queue, w.accepted
	w.queue = w.spare
	w.mu.Unlock()

	for done := 0; done < len(taken.chunks); {
		count, size := w.fitInAppend(taken.chunks[done:])
		chunks, logs := taken.chunks[done:done+count], taken.logs[done:done+count]
		if !w.persist(chunks) {
			w.spare = queue{}
			return 0
		}
		done += count
		w.backlog.Add(-int64(size))
		if !w.instant {
			w.cache.add(logs, chunks)
			outstanding = w.outstanding()
		}
		for i, l := range logs {
			l.durable.Store(chunks[i].End)
			l.changed()
		}
	}
	clear(taken.chunks)
	clear(taken.logs)
	w.spare = queue{taken.chunks[:0], taken.logs[:0]}

	w.mu.Lock()
	defer w.mu.Unlock()
	if w.life.Err() == nil { // or an earlier flush may have failed
		w.stored = through
	}
	if w.progress != nil {
		close(w.progress)
		w.progress = nil
	}
	return outstanding
}

func (w *writer) outstanding() int64 {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.accepted - w.stored
}

func (w *writer) fitInAppend(chunks []Chunk) (count, size int) {
	for count < len(chunks) && (count == 0 || size+len(chunks[count].Data) <= w.appendBytes) {
		size += len(chunks[count].Data)
		count++
	}
	return count, size
}

// persist sends chunks until they are stored. It fails only if the endpoint stops.
func (w *writer) persist(chunks []Chunk) bool {
	var firstFailure time.Time
	for wait := minRetryWait; w.life.Err() == nil; wait = min(2*wait, maxRetryWait) {
		var err error
		chunks, err = w.appendAll(chunks)
		if err != nil && !errors.Is(err, ErrFenced) && !firstFailure.IsZero() {
			chunks = w.notLanded(chunks)
		}
		if len(chunks) == 0 {
			if !firstFailure.IsZero() {
				w.failing.Store(false)
			}
			return true
		}
		w.complain(err)
		if firstFailure.IsZero() {
			firstFailure = time.Now()
		}
		w.failing.Store(time.Since(firstFailure) >= patience)
		if w.impatient && w.failing.Load() {
			w.end(err)
		}
		w.pause(wait)
	}
	return false
}

// appendAll stops at the first error, and returns the chunks that may not be stored. It fits the size of
// appends to the store's pace, since one that is too large to end in time would be sent for ever.
func (w *writer) appendAll(chunks []Chunk) (rest []Chunk, err error) {
	for len(chunks) > 0 {
		count, size := w.fitInAppend(chunks)
		began := clock.Now()
		err := w.append(chunks[:count])
		switch took := clock.Now().Sub(began); {
		case err != nil && took >= w.timeout:
			w.appendBytes = max(min(size, w.appendBytes)/2, maxChunkBytes)
		case err == nil && took < w.timeout/3:
			w.appendBytes = min(2*w.appendBytes, maxAppendBytes)
		}
		if err != nil {
			return chunks, err
		}
		chunks = chunks[count:]
	}
	return nil, nil
}

// notLanded returns the chunks that a store which refuses repeats could still take.
func (w *writer) notLanded(chunks []Chunk) []Chunk {
	missing := map[string]bool{}
	var unreadable bool
	return slices.DeleteFunc(slices.Clone(chunks), func(sent Chunk) (landed bool) {
		if unreadable || missing[sent.Log] {
			return false
		}
		held, err := w.read(w.life, sent.Log, sent.Offset, 1)
		unreadable = err != nil
		// Other bytes there would be a later owner's, and the next append will be fenced.
		landed = err == nil && len(held) > 0 && held[0].Offset == sent.Offset && bytes.Equal(held[0].Data, sent.Data)
		missing[sent.Log] = !landed
		return landed
	})
}

// first stores what start-up has accepted, before run begins. It gives up when ctx ends, and after
// patience, so that a store which cannot be written is an error and not a hang.
func (w *writer) first(ctx context.Context) error {
	stopWatching := context.AfterFunc(ctx, func() { w.end(ctx.Err()) })
	w.impatient = true
	w.flush()
	w.impatient = false
	if !stopWatching() {
		return ctx.Err()
	}
	return context.Cause(w.life)
}
