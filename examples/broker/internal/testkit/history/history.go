// Package history checks what the clients of one partition were told against what its replicas
// hold in the end. It supports the fault tests.
package history

import (
	"bytes"
	"errors"
	"fmt"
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

// Check returns the first breach of each kind.
func (p *Partition) Check() error {
	var breaches []error
	found := map[error]bool{}
	report := func(kind error, r Record) {
		if !found[kind] {
			found[kind] = true
			breaches = append(breaches, fmt.Errorf("%w: %+v", kind, r))
		}
	}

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
			breaches = append(breaches, fmt.Errorf("%w: one has %d bytes and another %d", ErrDiverged, len(p.Replicas[0]), len(replica)))
			break
		}
	}
	return errors.Join(breaches...)
}
