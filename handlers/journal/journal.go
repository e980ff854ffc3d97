// Package journal is the seam between a coordinator, which keeps its state in memory, and the
// storage from which that state is rebuilt. Package logs has a journal for any store, so only a
// server that replicates its own logs needs to write one.
package journal

import (
	"context"
	"errors"
)

// A Record sets a key, or deletes it if Value is nil. A journal need keep only each key's last record.
type Record struct{ Key, Value []byte }

// A Journal is a sequence of records with one writer.
//
// A coordinator acts on a record as soon as Append has accepted it, and holds its answers back until
// the record is safe. So a journal that loses an accepted record must fail that receipt and every
// later one, and the coordinator must then be given a new journal.
type Journal interface {
	// Open passes every record to replay, oldest first, and returns a receipt for them all. A record is
	// on loan until replay returns. If Open fails, it is called again later.
	//
	// From then on the journal calls changed, which never blocks, whenever a receipt's answer may have
	// changed. The context ends when the coordinator has finished with the journal.
	Open(ctx context.Context, replay func(Record) error, changed func()) (Receipt, error)

	// Append adds all of the records or none, and may keep them. It holds up other requests, so it must
	// not wait for them to be safe. Calls are made one at a time.
	Append(records []Record) (Receipt, error)
}

// A Receipt reports whether the journal, up to some point, would now survive a failure. An error
// means that it may never do so. A Receipt is called from any goroutine, and must not block.
type Receipt func() (safe bool, err error)

// A client is told of these errors in their own ways. After any other it is told to try again.
var (
	// ErrFenced means that another writer has taken the journal over.
	ErrFenced = errors.New("the journal has another writer")
	// ErrTooLarge means that the records of one Append can never be stored together.
	ErrTooLarge = errors.New("the records are too large for the journal")
)
