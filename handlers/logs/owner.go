package logs

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"runtime/debug"
	"slices"
	"time"

	"golang.org/x/time/rate"
)

const (
	// scanBytes is how much is asked for at a time when a log is read through.
	scanBytes = 1 << 20

	// parallelCalls is how many logs are read at start-up, or trimmed, at once.
	parallelCalls = 32
)

// An owner makes every call to a store: with its epoch and a timeout, and with a panic turned into an error.
type owner struct {
	store   Store
	epoch   int64
	timeout time.Duration

	// instant is set for the store in memory, which never blocks and so is called on the workers.
	instant bool

	// life ends, with the cause, when the endpoint is fenced or closed.
	life context.Context
	end  context.CancelCauseFunc

	logger     *slog.Logger
	complaints rate.Sometimes
}

func newOwner(store Store, opts Options) *owner {
	o := &owner{store: store, timeout: opts.StoreTimeout, logger: opts.Logger}
	o.complaints.Interval = time.Second
	_, o.instant = store.(*Memory)
	o.life, o.end = context.WithCancelCause(context.Background())
	return o
}

func (o *owner) call(ctx context.Context, method string, f func(context.Context) error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
		}
		if errors.Is(err, ErrFenced) {
			o.end(ErrFenced)
		}
		if err != nil {
			err = fmt.Errorf("the store's %s: %w", method, err)
		}
	}()
	if o.instant {
		return f(ctx)
	}
	ctx, cancel := context.WithTimeout(ctx, o.timeout)
	defer cancel()
	return f(ctx)
}

func (o *owner) complain(err error) {
	o.complaints.Do(func() { o.logger.Error("storage failure", "error", err) })
}

// own takes the store, and returns the names of its logs.
func (o *owner) own(ctx context.Context) (names []string, err error) {
	err = o.call(ctx, "Own", func(ctx context.Context) (err error) {
		o.epoch, err = o.store.Own(ctx)
		return err
	})
	if err != nil {
		return nil, err
	}
	err = o.call(ctx, "List", func(ctx context.Context) (err error) {
		names, err = o.store.List(ctx)
		return err
	})
	return names, err
}

// append gives the store a slice of its own, since the writer finds each chunk's log by its place.
func (o *owner) append(chunks []Chunk) error {
	if !o.instant {
		chunks = slices.Clone(chunks)
	}
	return o.call(o.life, "Append", func(ctx context.Context) error { return o.store.Append(ctx, o.epoch, chunks) })
}

func (o *owner) trim(log string, offset int64) error {
	return o.call(o.life, "Trim", func(ctx context.Context) error { return o.store.Trim(ctx, o.epoch, log, offset) })
}

func (o *owner) delete(log string) error {
	return o.call(o.life, "Delete", func(ctx context.Context) error { return o.store.Delete(ctx, o.epoch, log) })
}

func (o *owner) read(ctx context.Context, log string, offset int64, maxBytes int) (chunks []Chunk, err error) {
	err = o.call(ctx, "Read", func(ctx context.Context) (err error) {
		chunks, err = o.store.Read(ctx, log, offset, maxBytes)
		if err == nil && len(chunks) > 0 && chunks[0].End <= offset {
			return fmt.Errorf("log %s was asked for offset %d, and gave a chunk that ends at %d", log, offset, chunks[0].End)
		}
		return err
	})
	return chunks, err
}

// scan yields a log's chunks from the one that holds offset. An error is the last thing yielded.
func (o *owner) scan(ctx context.Context, log string, offset int64) iter.Seq2[Chunk, error] {
	return func(yield func(Chunk, error) bool) {
		for {
			chunks, err := o.read(ctx, log, offset, scanBytes)
			if err != nil {
				yield(Chunk{}, err)
				return
			}
			if len(chunks) == 0 {
				return
			}
			for _, chunk := range chunks {
				if chunk.End <= offset {
					yield(Chunk{}, fmt.Errorf("the store gave the chunks of log %s out of order at offset %d", log, offset))
					return
				}
				if !yield(chunk, nil) {
					return
				}
				offset = chunk.End
			}
		}
	}
}

func errMissing(log string, offset int64) error {
	return fmt.Errorf("the store has lost or damaged offset %d of log %s", offset, log)
}

// pause ends early if the endpoint stops.
func (o *owner) pause(wait time.Duration) {
	select {
	case <-time.After(wait):
	case <-o.life.Done():
	}
}

// A signal wakes one goroutine, and is not lost if that is busy.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}
