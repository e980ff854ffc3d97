package acl

import (
	"cmp"
	"fmt"
	"iter"
	"net/netip"
	"slices"
	"strings"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sluice/sluice/protocol/records"
)

// What a Set may hold.
const maxBindings, maxSetTextBytes = 100_000, 16 << 20

var errFull = &records.Error{Code: kerr.PolicyViolation, Reason: fmt.Sprintf(
	"there may be %d ACLs, with %d bytes of names, principals and hosts in all", maxBindings, maxSetTextBytes)}

// A Set is a cluster's ACLs at one moment. It never changes, so it is safe for concurrent use. A nil Set is empty.
type Set struct {
	entries   []*entry // in the order of compareEntries
	textBytes int

	indexed sync.Once // at the first use, so that replaying a log of changes builds no index
	index   index
}

type entry struct {
	Binding
	hosts netip.Prefix
}

func newEntry(b Binding) *entry { return &entry{b, b.hosts()} }

// address is the zero value, which sorts first, unless the entry is for just one.
func (e *entry) address() netip.Addr {
	if e.hosts.IsSingleIP() {
		return e.hosts.Addr()
	}
	return netip.Addr{}
}

func compareEntries(a, b *entry) int {
	return cmp.Or(comparePatterns(&a.Binding, &b.Binding), strings.Compare(a.Principal, b.Principal),
		a.address().Compare(b.address()), strings.Compare(a.Host, b.Host),
		cmp.Compare(a.Operation, b.Operation), cmp.Compare(a.Permission, b.Permission))
}

func (s *Set) sorted() []*entry {
	if s == nil {
		return nil
	}
	return s.entries
}

// All yields the bindings, always in the same order.
func (s *Set) All() iter.Seq[Binding] {
	return func(yield func(Binding) bool) {
		for _, e := range s.sorted() {
			if !yield(e.Binding) {
				return
			}
		}
	}
}

// A Change deletes bindings and then creates others. It does no harm to repeat one.
type Change struct {
	Delete []Binding `json:"delete,omitempty"`
	Create []Binding `json:"create,omitempty"`
}

// With returns the set that follows from all of a change. It fails, with a *records.Error, if a new binding is
// not valid, or if the set would have more than 100,000 bindings or 16 MiB of text.
func (s *Set) With(change Change) (*Set, error) {
	for i := range change.Create {
		if err := change.Create[i].check(); err != nil {
			return nil, err
		}
	}
	next := new(Set)
	if s != nil {
		next.entries, next.textBytes = s.entries, s.textBytes
	}
	next.merge(change.Delete, false)
	next.merge(change.Create, true)
	switch {
	case len(next.entries) > maxBindings || next.textBytes > maxSetTextBytes:
		return nil, errFull
	case len(next.entries) == 0:
		return nil, nil
	}
	return next, nil
}

// merge makes some bindings present or absent, in a copy of the entries.
func (s *Set) merge(bindings []Binding, present bool) {
	if len(bindings) == 0 {
		return
	}
	changed := make([]*entry, len(bindings))
	for i, b := range bindings {
		changed[i] = newEntry(b)
	}
	slices.SortFunc(changed, compareEntries)
	changed = slices.CompactFunc(changed, func(a, b *entry) bool { return a.Binding == b.Binding })

	rest, merged := s.entries, make([]*entry, 0, len(s.entries)+len(changed))
	for _, e := range changed {
		at, found := slices.BinarySearchFunc(rest, e, compareEntries)
		merged, rest = append(merged, rest[:at]...), rest[at:]
		if found {
			rest = rest[1:]
			s.textBytes -= e.textBytes()
		}
		if present {
			merged = append(merged, e)
			s.textBytes += e.textBytes()
		}
	}
	merged = append(merged, rest...)
	s.entries = merged
}
