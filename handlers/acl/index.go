package acl

import (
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
type run []*entry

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
	for rest := s.entries; len(rest) > 0; {
		first, end := rest[0], 1
		for end < len(rest) && rest[end].Resource == first.Resource && rest[end].Pattern == first.Pattern {
			end++
		}
		s.index[first.Resource.Type].add(rest[:end])
		rest = rest[end:]
	}
}

func (p *patterns) add(entries run) {
	switch name := entries[0].Resource.Name; {
	case entries[0].Pattern == prefixed:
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

func (t *trial) hear(entries run) {
	if len(entries) == 0 {
		return
	}
	t.covered = true
	for _, principal := range [...]string{t.principal, everyUser} {
		rest := t.hearFrom(entries, principal, netip.Addr{}) // ranges and the wildcard
		if len(rest) > 0 && rest[0].Principal == principal {
			t.hearFrom(rest, principal, t.host)
		}
	}
}

// hearFrom hears the entries that have a principal and an address, and returns those after them.
func (t *trial) hearFrom(entries run, principal string, address netip.Addr) (rest run) {
	at, _ := slices.BinarySearchFunc(entries, principal, func(e *entry, principal string) int {
		if order := strings.Compare(e.Principal, principal); order != 0 {
			return order
		}
		return e.address().Compare(address)
	})
	rest = entries[at:]
	for ; len(rest) > 0 && rest[0].Principal == principal && rest[0].address() == address; rest = rest[1:] {
		if e := rest[0]; e.bearsOn(t.operation) && (e.Host == wildcard || e.hosts.Contains(t.host)) {
			t.allowed = t.allowed || e.Permission == allow
			t.denied = t.denied || e.Permission == deny
		}
	}
	return rest
}
