package refusal

import (
	"reflect"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// SplitEntries is [Policy.Split] for a list of anything, such as groups. Entries must point to one of
// req's own fields. Amend is nil if decide refused nothing.
func SplitEntries[E any](req kmsg.Request, entries *[]E, decide func(*E) *kerr.Error) (amend func(kmsg.Response)) {
	s, whole := apis()[req.Key()].request, reflect.ValueOf(req).Elem()
	l := s.lists[slices.IndexFunc(s.lists, func(l list) bool { return l.from.in(whole).Addr().Interface() == entries })]
	var (
		refusals reflect.Value
		w        writer
	)
	*entries = slices.DeleteFunc(*entries, func(entry E) bool {
		code := decide(&entry)
		if code == nil {
			return false
		}
		if !refusals.IsValid() {
			refusals = s.blank(whole)
		}
		l.add(refusals, w.refuse(l.entry, reflect.ValueOf(entry), verdict{code: code.Code}))
		return true
	})
	if !refusals.IsValid() {
		return nil
	}
	return func(resp kmsg.Response) { s.merge(reflect.ValueOf(resp).Elem(), refusals) }
}
