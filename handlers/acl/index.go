package acl

import (
	"iter"
	"net/netip"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// An index has a set's patterns by their type of resource.
type index [kmsg.ACLResourceTypeUser + 1]patterns

// patterns finds those that match a name in a time that hardly depends on how many there are.
type patterns struct {
	literals map[string]run
	wildcard run
	prefixes []prefix // in order
}

// A run is the entries of one pattern, in order of principal and then of address.
type run struct {
	entries     []*entry
	byPrincipal map[string][]*entry // nil if there are few enough to go through
}

func newRun(entries []*entry) run {
	const few = 8
	r := run{entries: entries}
	if len(entries) > few {
		r.byPrincipal = map[string][]*entry{}
		for same := range alike(entries, func(a, b *entry) bool { return a.Principal == b.Principal }) {
			r.byPrincipal[same[0].Principal] = same
		}
	}
	return r
}

// alike yields each stretch of entries that are the same in some way.
func alike(entries []*entry, same func(a, b *entry) bool) iter.Seq[[]*entry] {
	return func(yield func([]*entry) bool) {
		for start, end := 0, 1; start < len(entries); start, end = end, end+1 {
			for end < len(entries) && same(entries[start], entries[end]) {
				end++
			}
			if !yield(entries[start:end]) {
				return
			}
		}
	}
}

type prefix struct {
	name    string
	entries run
	parent  int // the longest prefix that this one starts with, or -1
}

func (s *Set) patternsOf(resourceType kmsg.ACLResourceType) *patterns {
	if s == nil || resourceType < 0 || int(resourceType) >= len(s.index) {
		return &noPatterns
	}
	s.indexed.Do(s.buildIndex)
	return &s.index[resourceType]
}

var noPatterns patterns

func (s *Set) buildIndex() {
	samePattern := func(a, b *entry) bool { return a.Resource == b.Resource && a.Pattern == b.Pattern }
	for entries := range alike(s.entries, samePattern) {
		s.index[entries[0].Resource.Type].add(&entries[0].Binding, newRun(entries))
	}
}

func (p *patterns) add(first *Binding, entries run) {
	switch name := first.Resource.Name; {
	case first.Pattern == prefixed:
		p.prefixes = append(p.prefixes, prefix{name, entries, p.longestPrefix(name)})
	case name == wildcard:
		p.wildcard = entries
	case p.literals == nil:
		p.literals = map[string]run{name: entries}
	default:
		p.literals[name] = entries
	}
}

// longestPrefix returns the place of the longest that name starts with, or -1. The last that does not
// sort after the name starts with all of them, so they are among its parents.
func (p *patterns) longestPrefix(name string) int {
	at, found := slices.BinarySearchFunc(p.prefixes, name, func(p prefix, name string) int {
		return strings.Compare(p.name, name)
	})
	if !found {
		at--
	}
	for at >= 0 && !strings.HasPrefix(name, p.prefixes[at].name) {
		at = p.prefixes[at].parent
	}
	return at
}

// A trial gathers what the ACLs say of one client and one operation.
type trial struct {
	principal string
	host      netip.Addr
	operation kmsg.ACLOperation

	covered         bool // some pattern matches, for whichever principal
	allowed, denied bool
}

func (t *trial) hearAll(p *patterns, name string) {
	t.hear(p.literals[name])
	t.hear(p.wildcard)
	t.hearPrefixes(p, name)
}

func (t *trial) hearPrefixes(p *patterns, name string) {
	for at := p.longestPrefix(name); at >= 0; at = p.prefixes[at].parent {
		t.hear(p.prefixes[at].entries)
	}
}

func (t *trial) hear(r run) {
	t.covered = t.covered || len(r.entries) > 0
	if r.byPrincipal != nil {
		t.hearPrincipal(r.byPrincipal[t.principal])
		t.hearPrincipal(r.byPrincipal[everyUser])
		return
	}
	for _, e := range r.entries {
		if e.Principal == t.principal || e.Principal == everyUser {
			t.hearEntry(e)
		}
	}
}

// hearPrincipal goes through the wildcard and the ranges, which come first, and searches the single addresses.
func (t *trial) hearPrincipal(entries []*entry) {
	for ; len(entries) > 0 && !entries[0].address().IsValid(); entries = entries[1:] {
		t.hearEntry(entries[0])
	}
	at, _ := slices.BinarySearchFunc(entries, t.host, func(e *entry, host netip.Addr) int {
		return e.address().Compare(host)
	})
	for ; at < len(entries) && entries[at].address() == t.host; at++ {
		t.hearEntry(entries[at])
	}
}

func (t *trial) hearEntry(e *entry) {
	if e.bearsOn(t.operation) && (e.Host == wildcard || e.hosts.Contains(t.host)) {
		t.allowed = t.allowed || e.Permission == allow
		t.denied = t.denied || e.Permission == deny
	}
}
