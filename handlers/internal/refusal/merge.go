package refusal

import (
	"reflect"
	"slices"
)

// merge adds refusals to the answer that a handler gave. Where both speak of the same topic or
// group, the reply names it once.
func (s *shape) merge(served, refusals reflect.Value) {
	var merged []field
	for _, l := range s.lists {
		switch {
		case l.entry.answer == nil || slices.Contains(merged, l.to):
		case l.to == absent:
			l.entry.merge(served, refusals)
		default:
			merged = append(merged, l.to)
			l.entry.mergeList(l.to.in(served), l.to.in(refusals))
		}
	}
}

func (s *shape) mergeList(served, refusals reflect.Value) {
	if refusals.Len() == 0 {
		return
	}
	// The handler may have answered from a list that it keeps, so that is copied before it is changed.
	own := reflect.MakeSlice(served.Type(), 0, served.Len()+refusals.Len())
	served.Set(reflect.AppendSlice(own, served))
	at := map[any]int{}
	for i := range served.Len() {
		for _, identity := range s.identities(served.Index(i)) {
			at[identity] = i
		}
	}
	for i := range refusals.Len() {
		refusal := refusals.Index(i)
		if identities := s.identities(refusal); len(identities) > 0 {
			if j, both := at[identities[0]]; both {
				s.merge(served.Index(j), refusal)
				continue
			}
		}
		extend(served, refusal)
	}
}

// identities returns the names and ids that are set in an answer that gathers other answers.
// One with a code of its own for a topic or a partition gathers none.
func (s *shape) identities(answer reflect.Value) (values []any) {
	if s.code != absent && (s.isTopic || s.isPartition) {
		return nil
	}
	for _, e := range s.echoes {
		if value := e.to.in(answer); !value.IsZero() || len(s.echoes) == 1 {
			values = append(values, value.Interface())
		}
	}
	return values
}
