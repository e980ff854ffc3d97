package logs

import (
	"context"
	"errors"
)

// A Store keeps named logs of opaque bytes, and knows nothing of Kafka. Topics, producers, groups
// and offsets are all kept in its logs by this package. Test one with logstest.TestStore.
//
// Its methods may block, and are never called on a server's workers. They are called concurrently,
// except that there is one Append at a time. Each should return soon after its context ends. A
// method may fail or panic at any point, whether or not it has taken effect: nothing is lost.
//
// A log is a run of chunks, each starting at the offset where the one before it ends. It needs no
// creating, and one that has no chunks is the same as none. A name has at most 64 bytes, all
// lower-case ASCII letters, digits or '-', so it is safe in a path or a key.
//
// Append, Trim and Delete are fenced. If their epoch is not the latest that Own has returned, they
// change nothing and return [ErrFenced]. The check and the change must be one atomic step: once Own
// has returned, no write of an earlier epoch may land, even one that was already under way.
type Store interface {
	// Own makes the caller the store's only writer. It durably records an epoch that is higher than
	// any before, and returns it. The first may be any number.
	Own(ctx context.Context) (epoch int64, err error)

	// List returns the name of each log that has chunks, in any order. It may also name empty ones.
	// It is called once, at start-up.
	List(ctx context.Context) ([]string, error)

	// Append stores chunks, and returns nil once they are all durable and visible to Read. It is given
	// all that has gathered, for any number of logs, so that it can write one object or one
	// transaction. That is up to 32 MiB, or one chunk if that is larger. Each log's chunks are in order,
	// and the first starts where the log ends. After a call runs out of time, the next ones are smaller.
	//
	// After an error any of them may have been stored, but each whole or not at all, and none without
	// those before it in its log. The same chunks are then sent again, so a chunk may find its offset
	// taken by itself. It must not be stored twice. Skip it or fail, whichever is easier: after a
	// second failure Read is used to learn what has landed.
	//
	// Chunks are sent until they are stored, and all later writes wait for them, so a store must not
	// refuse one for good. It may keep or reorder the chunks, but must not change their Data.
	Append(ctx context.Context, epoch int64, chunks []Chunk) error

	// Read returns a log's chunks in order, from the first whose End is above offset. It returns
	// none if there is no such chunk, and otherwise at least one, however large. It should stop once
	// it has about maxBytes of Data, and may stop sooner. The caller keeps the chunks, and does
	// not change them, so Data must not be memory that the store will reuse or unmap.
	Read(ctx context.Context, log string, offset int64, maxBytes int) ([]Chunk, error)

	// Trim frees the chunks of a log whose End is at most offset, which may be all of them. They will
	// not be asked for again, so it may stop at a lower offset, or free none, for as long as suits it.
	// Later chunks go on from where the log ended, which the store need not remember.
	Trim(ctx context.Context, epoch int64, log string, offset int64) error

	// Delete removes a log, if it exists, and all that is known of it. Its name may be used again, from
	// offset 0. A Delete or Trim that fails is called again, so a long one should keep its progress.
	Delete(ctx context.Context, epoch int64, log string) error
}

// A Chunk is the unit of storage: the bytes of a log's offsets from Offset up to, not including,
// End. A store returns it as it was given. Data is never empty. It has at most 1 MiB, unless it is
// a single batch of records that is larger.
type Chunk struct {
	Log         string
	Offset, End int64
	Data        []byte
}

// ErrFenced is what a [Store] returns, or wraps, for a write whose epoch is not the latest.
var ErrFenced = errors.New("another process has taken the store")
