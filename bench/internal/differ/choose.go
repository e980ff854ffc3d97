package differ

import (
	"maps"
	"reflect"
	"slices"
	"strings"
)

func (s *sequence) chance(percent int) bool { return s.IntN(100) < percent }

func pick[T any](s *sequence, choices ...T) T { return choices[s.IntN(len(choices))] }

// odd says whether to depart from the usual. A request does so once at most: of two faults, a server may name either.
func (s *sequence) odd() bool {
	odd := !s.calm && s.chance(12)
	s.calm = s.calm || odd
	return odd
}

// mostly returns the usual value, and now and then one of the edge values.
func mostly[T any](s *sequence, usual T, edges ...T) T {
	if s.odd() {
		return pick(s, edges...)
	}
	return usual
}

// some makes a list that mostly has one or two different entries, but may be empty, or have one twice.
func some[T any](s *sequence, entry func() T) []T {
	list := []T{entry()}
	if second := entry(); s.chance(30) && subjectOf(second) != subjectOf(list[0]) {
		list = append(list, second)
	}
	if s.odd() && s.chance(40) {
		return pick(s, []T{}, append(list, list[0]))
	}
	return list
}

func subjectOf(entry any) string {
	v := reflect.ValueOf(entry)
	if v.Kind() != reflect.Struct {
		return show(v)
	}
	if group := v.FieldByName("Group"); group.IsValid() {
		return show(group)
	}
	var names []string
	for _, name := range naming {
		names = append(names, show(v.FieldByName(name)))
	}
	return strings.Join(names, " ")
}

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }
