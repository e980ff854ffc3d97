// Package trie has a map whose versions share all that they have in common. So changing a key, and
// finding what differs between two versions, cost much the same however many keys there are.
package trie

import (
	"hash/maphash"
	"iter"
)

// Three levels of 32 leave about three keys to a chain in a map of 100,000.
const fanout = 32

var seed = maphash.MakeSeed()

// A Map never changes, so it is safe for concurrent use. The zero value is empty. Giving a key the
// zero value of V removes it.
type Map[K, V comparable] struct {
	root *branch[branch[branch[chain[K, V]]]]
	size int
}

// A branch that is nil is empty.
type branch[T any] [fanout]*T

// A chain is the entries whose keys hash to one place.
type chain[K, V comparable] struct {
	key   K
	value V
	rest  *chain[K, V]
}

func path[K comparable](key K) (top, middle, bottom uint64) {
	hash := maphash.Comparable(seed, key)
	return hash % fanout, hash / fanout % fanout, hash / fanout / fanout % fanout
}

// Len returns the number of keys.
func (m Map[K, V]) Len() int { return m.size }

// Get returns the zero value for a key that is missing.
func (m Map[K, V]) Get(key K) V {
	top, middle, bottom := path(key)
	return m.root.at(top).at(middle).at(bottom).get(key)
}

// With returns a map in which the key has the value.
func (m Map[K, V]) With(key K, value V) Map[K, V] {
	top, middle, bottom := path(key)
	upper := m.root.at(top)
	lower := upper.at(middle)
	entries := lower.at(bottom)

	var none V
	old := entries.get(key)
	if old == value {
		return m
	}
	if old != none {
		entries = entries.without(key)
		m.size--
	}
	if value != none {
		entries = &chain[K, V]{key: key, value: value, rest: entries}
		m.size++
	}
	m.root = m.root.with(top, upper.with(middle, lower.with(bottom, entries)))
	return m
}

// Without returns a map that lacks the key.
func (m Map[K, V]) Without(key K) Map[K, V] {
	var none V
	return m.With(key, none)
}

// Values yields each key's value, in no particular order.
func (m Map[K, V]) Values() iter.Seq[V] {
	return func(yield func(V) bool) {
		for _, entries := range differingChains(Map[K, V]{}, m) {
			for e := entries; e != nil; e = e.rest {
				if !yield(e.value) {
					return
				}
			}
		}
	}
}

// ChangesSince yields the old and the new value of each key that differs, in no particular order.
func (m Map[K, V]) ChangesSince(old Map[K, V]) iter.Seq2[V, V] {
	return func(yield func(before, after V) bool) {
		var none V
		for before, after := range differingChains(old, m) {
			for e := before; e != nil; e = e.rest {
				if now := after.get(e.key); now != e.value && !yield(e.value, now) {
					return
				}
			}
			for e := after; e != nil; e = e.rest {
				if before.get(e.key) == none && !yield(none, e.value) {
					return
				}
			}
		}
	}
}

func differingChains[K, V comparable](a, b Map[K, V]) iter.Seq2[*chain[K, V], *chain[K, V]] {
	return func(yield func(a, b *chain[K, V]) bool) {
		for upperA, upperB := range differing(a.root, b.root) {
			for lowerA, lowerB := range differing(upperA, upperB) {
				for chainA, chainB := range differing(lowerA, lowerB) {
					if !yield(chainA, chainB) {
						return
					}
				}
			}
		}
	}
}

// differing yields the children that two branches do not share.
func differing[T any](a, b *branch[T]) iter.Seq2[*T, *T] {
	return func(yield func(a, b *T) bool) {
		for i := range uint64(fanout) {
			if a.at(i) != b.at(i) && !yield(a.at(i), b.at(i)) {
				return
			}
		}
	}
}

func (b *branch[T]) at(i uint64) *T {
	if b == nil {
		return nil
	}
	return b[i]
}

func (b *branch[T]) with(i uint64, child *T) *branch[T] {
	next := new(branch[T])
	if b != nil {
		*next = *b
	}
	next[i] = child
	return next
}

func (c *chain[K, V]) get(key K) (value V) {
	for ; c != nil; c = c.rest {
		if c.key == key {
			return c.value
		}
	}
	return value
}

// without needs a key that the chain has.
func (c *chain[K, V]) without(key K) *chain[K, V] {
	if c.key == key {
		return c.rest
	}
	return &chain[K, V]{key: c.key, value: c.value, rest: c.rest.without(key)}
}
