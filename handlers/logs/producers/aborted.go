package producers

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/sluice/sluice/protocol/records"
)

// maxAborted is how many aborted transactions are listed. One more leaves the newest half, which
// readers at the log's end need, and the longest quarter, whose markers would be far to seek.
const maxAborted = 1024

// Aborted is what is known of a log's aborted transactions. Those that it does not list are found in
// the log itself, by [Aborted.Complete].
type Aborted struct {
	Ranges []Range `json:"ranges,omitempty"` // in the order of their markers

	// Those that are not listed have markers below Unlisted, and within Reach offsets of their first batches.
	Unlisted int64 `json:"unlisted,omitempty"`
	Reach    int64 `json:"reach,omitempty"`
}

func (r Range) length() int64 { return r.Last - r.First }

func byMarker(r Range, offset int64) int { return cmp.Compare(r.Last, offset) }

func (a *Aborted) add(r Range) {
	if a.Ranges = append(a.Ranges, r); len(a.Ranges) <= maxAborted {
		return
	}
	older := a.Ranges[:len(a.Ranges)-maxAborted/2]
	slices.SortStableFunc(older, func(a, b Range) int { return cmp.Compare(b.length(), a.length()) })
	longest, dropped := older[:maxAborted/4], older[maxAborted/4:]
	for _, r := range dropped {
		a.Unlisted, a.Reach = max(a.Unlisted, r.Last+1), max(a.Reach, r.length())
	}
	slices.SortFunc(longest, func(a, b Range) int { return byMarker(a, b.Last) })
	a.Ranges = slices.Delete(a.Ranges, len(longest), len(older))
}

// Between returns a copy of what matters to a reader of the offsets from one up to another. If its
// Unlisted is 0, it lists all that the reader needs.
func (a *Aborted) Between(from, below int64) Aborted {
	var part Aborted
	if a.Unlisted > from {
		part.Unlisted, part.Reach = a.Unlisted, a.Reach
	}
	first, _ := slices.BinarySearchFunc(a.Ranges, from, byMarker)
	for _, r := range a.Ranges[first:] {
		if r.First < below {
			part.Ranges = append(part.Ranges, r)
		}
	}
	return part
}

// Complete lists the aborted transactions that have records in a run of the log's batches, if they are not
// listed. Such a one's First is that of its first batch in the run. Use it on the result of Between.
//
// It looks for markers after the run with read, which returns batches from the one that holds an offset.
func (a *Aborted) Complete(run []byte, read func(offset int64) ([]byte, error)) error {
	if a.Unlisted == 0 {
		return nil
	}
	s := search{listed: a.Ranges, undecided: map[int64]int64{}}
	err := s.scan(run, true)
	for limit := min(a.Unlisted, s.next+a.Reach); err == nil && len(s.undecided) > 0 && s.next < limit; {
		from := s.next
		if run, err = read(from); err == nil {
			err = s.scan(run, false)
		}
		if err == nil && s.next <= from {
			err = fmt.Errorf("the log stops at offset %d, before the markers of %d transactions", from, len(s.undecided))
		}
	}
	a.Ranges = append(a.Ranges, s.found...)
	slices.SortFunc(a.Ranges, func(a, b Range) int { return byMarker(a, b.Last) })
	return err
}

// A search follows some transactions to their markers.
type search struct {
	listed, found []Range
	undecided     map[int64]int64 // the first offset that it has seen of each, by producer
	next          int64
}

func (s *search) scan(run []byte, followNew bool) error {
	for b := range records.Batches(run) {
		s.next = b.LastOffset() + 1
		first, followed := s.undecided[b.ProducerID()]
		switch {
		case !b.Transactional() || b.Count() == 0:
		case !b.Control() && !followed && followNew:
			s.undecided[b.ProducerID()] = b.BaseOffset()
		case b.Control() && followed:
			marker, err := b.Marker()
			if err != nil {
				return fmt.Errorf("a stored marker cannot be read: %s", err.Error()) // which is not the client's fault
			}
			delete(s.undecided, marker.ProducerID)
			if _, listed := slices.BinarySearchFunc(s.listed, b.BaseOffset(), byMarker); !marker.Commit && !listed {
				s.found = append(s.found, Range{ProducerID: marker.ProducerID, First: first, Last: b.BaseOffset()})
			}
		}
	}
	return nil
}

// Holds reports whether a batch of records is part of a listed transaction.
func (a *Aborted) Holds(header records.Batch) bool {
	if !header.Transactional() || header.Control() {
		return false
	}
	after, _ := slices.BinarySearchFunc(a.Ranges, header.BaseOffset(), byMarker)
	for _, r := range a.Ranges[after:] {
		if r.ProducerID == header.ProducerID() {
			return r.First <= header.BaseOffset()
		}
	}
	return false
}
