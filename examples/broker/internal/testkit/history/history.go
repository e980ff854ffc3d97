// Package history checks what clients were told against what replicas hold in the end, and what transactions
// did against what readers saw of them. It supports the fault tests.
package history

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
)

// What can go wrong.
var (
	ErrLost      = errors.New("an acknowledged record was lost")
	ErrDoubled   = errors.New("a record was stored twice")
	ErrReordered = errors.New("a producer's records were reordered")
	ErrVanished  = errors.New("a record that was read has vanished")
	ErrSkipped   = errors.New("a reader skipped or repeated an offset")
	ErrDiverged  = errors.New("the replicas differ")
)

// Record is a producer's nth record for the partition, and the offset that it was seen at.
type Record struct {
	Producer, Sequence int
	Offset             int64
}

// Partition is everything observed of one partition.
type Partition struct {
	Acknowledged []Record
	Read         [][]Record // by each reader, in the order read
	Final        []Record   // decoded from one replica
	Replicas     [][]byte   // each replica's segments
}

// breaches keeps the first of each kind.
type breaches []error

func (b *breaches) report(kind error, about any) {
	if !slices.ContainsFunc(*b, func(err error) bool { return errors.Is(err, kind) }) {
		*b = append(*b, fmt.Errorf("%w: %+v", kind, about))
	}
}

// Check returns the first breach of each kind.
func (p *Partition) Check() error {
	var found breaches
	report := found.report
	stored, copies, latest := map[Record]bool{}, map[Record]int{}, map[int]int{}
	for _, r := range p.Final {
		stored[r] = true
		identity := Record{Producer: r.Producer, Sequence: r.Sequence}
		if copies[identity]++; copies[identity] > 1 {
			report(ErrDoubled, r)
		} else if r.Sequence < latest[r.Producer] {
			report(ErrReordered, r)
		}
		latest[r.Producer] = r.Sequence
	}
	for _, r := range p.Acknowledged {
		if !stored[r] {
			report(ErrLost, r)
		}
	}
	for _, read := range p.Read {
		for i, r := range read {
			if !stored[r] {
				report(ErrVanished, r)
			}
			if r.Offset != int64(i) {
				report(ErrSkipped, r)
			}
		}
	}
	for _, replica := range p.Replicas {
		if !bytes.Equal(replica, p.Replicas[0]) {
			report(ErrDiverged, fmt.Sprintf("one has %d bytes and another %d", len(p.Replicas[0]), len(replica)))
		}
	}
	return errors.Join(found...)
}
