package history

import (
	"errors"
	"maps"
)

// What can go wrong with transactions, besides [ErrLost], [ErrDoubled] and [ErrReordered].
var (
	ErrDirty     = errors.New("a record was read that no one committed")
	ErrTorn      = errors.New("only part of a transaction was read")
	ErrDisagreed = errors.New("two readers saw different transactions")
	ErrMisplaced = errors.New("the committed offset is not where the copied input ends")
	ErrHanging   = errors.New("a transaction never ended")
)

// Outcome is what a producer knows of its transaction.
type Outcome int

// The outcomes.
const (
	Aborted Outcome = iota // it never asked for a commit, or did so only after it was fenced
	Unknown                // it asked, and was not told of success
	Committed
)

// A Transaction copies its input from one offset up to another, and commits the second as its position.
type Transaction struct {
	From, To int64
	Outcome  Outcome
}

// A Copy is the record that a transaction wrote for one offset of its input.
type Copy struct {
	Transaction int
	Input       int64
	Partition   int32
}

// Copier is everything observed of one consume-transform-produce loop, whose input begins at offset 0.
type Copier struct {
	Transactions []Transaction
	Read         [][]Copy // by each read_committed reader, in the order read, to the end of every partition
	Position     int64    // its group's stable offset in the end
}

// Check returns the first breach of each kind.
func (c *Copier) Check() error {
	var found breaches
	var first map[int]int64
	for reader, read := range c.Read {
		sizes := c.checkRecords(read, &found)
		for number, t := range c.Transactions {
			switch size := sizes[number]; {
			case size == 0 && t.Outcome == Committed:
				found.report(ErrLost, t)
			case size > 0 && size < t.To-t.From && t.Outcome != Aborted:
				found.report(ErrTorn, t)
			}
		}
		if reader == 0 {
			first = sizes
		} else if !maps.Equal(sizes, first) {
			found.report(ErrDisagreed, reader)
		}
	}
	return errors.Join(found...)
}

// checkRecords returns how many records of each transaction were read.
func (c *Copier) checkRecords(read []Copy, found *breaches) (sizes map[int]int64) {
	sizes = map[int]int64{}
	copied, latest := map[int64]bool{}, map[int32]int64{}
	for _, r := range read {
		sizes[r.Transaction]++
		switch {
		case !c.mayHaveCommitted(r):
			found.report(ErrDirty, r)
			continue
		case copied[r.Input]:
			found.report(ErrDoubled, r)
		case r.Input < latest[r.Partition]:
			found.report(ErrReordered, r)
		case r.Input >= c.Position:
			found.report(ErrMisplaced, r)
		}
		copied[r.Input], latest[r.Partition] = true, r.Input
	}
	for input := range c.Position {
		if !copied[input] {
			found.report(ErrMisplaced, input)
		}
	}
	return sizes
}

func (c *Copier) mayHaveCommitted(r Copy) bool {
	if r.Transaction >= len(c.Transactions) {
		return false
	}
	t := c.Transactions[r.Transaction]
	return t.Outcome != Aborted && t.From <= r.Input && r.Input < t.To
}
