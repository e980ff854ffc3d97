package differ

import (
	"cmp"
	"fmt"
	"io"
	"reflect"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// listing is a difference that is known, and allowed.
type listing struct {
	apis   string // separated by commas; empty for any
	fields string // the ends of their paths, separated by commas
	when   string // the condition, in words
	reason string
	holds  condition
}

type condition func(mismatch) bool

func (l listing) covers(m mismatch) bool {
	isField := func(field string) bool { return strings.HasSuffix("."+m.field, "."+field) }
	return (l.apis == "" || slices.Contains(strings.Split(l.apis, ", "), apiName(m.req))) &&
		slices.ContainsFunc(strings.Split(l.fields, ", "), isField) && l.holds(m)
}

func (l listing) title() string { return strings.TrimSpace(l.apis + " " + l.fields + ": " + l.when) }

// WriteListed prints the differences that a run allows, with their reasons. Fields have franz-go's names.
func WriteListed(w io.Writer) error {
	for _, l := range listed {
		_, err := fmt.Fprintf(w, "%s\n  fields: %s\n  when:   %s\n  %s\n\n",
			cmp.Or(l.apis, "Any API"), l.fields, l.when, l.reason)
		if err != nil {
			return err
		}
	}
	return nil
}

func always(mismatch) bool { return true }
func never(mismatch) bool  { return false }

func all(conditions ...condition) condition {
	return func(m mismatch) bool {
		return !slices.ContainsFunc(conditions, func(holds condition) bool { return !holds(m) })
	}
}

func either(conditions ...condition) condition {
	return func(m mismatch) bool {
		return slices.ContainsFunc(conditions, func(holds condition) bool { return holds(m) })
	}
}

// kafka holds where Kafka gives one of these codes. Nil is success.
func kafka(errs ...*kerr.Error) condition {
	return func(m mismatch) bool {
		return slices.ContainsFunc(errs, func(err *kerr.Error) bool { return m.is(0, err) })
	}
}

// sluice is the same for the server under test.
func sluice(errs ...*kerr.Error) condition {
	return func(m mismatch) bool {
		return slices.ContainsFunc(errs, func(err *kerr.Error) bool { return m.is(1, err) })
	}
}

func (m mismatch) is(side int, err *kerr.Error) bool {
	v := m.values[side]
	return v.Kind() == reflect.Int16 && (err == nil && v.IsZero() || err != nil && v.Int() == int64(err.Code))
}

// shown holds where the two values print so. An empty text stands for any.
func shown(inKafka, inServer string) condition {
	return func(m mismatch) bool {
		return (inKafka == "" || m.show(0) == inKafka) && (inServer == "" || m.show(1) == inServer)
	}
}

// refused holds where both servers refuse the entry that has the field.
func refused(m mismatch) bool {
	a, b := m.holders[0].FieldByName("ErrorCode"), m.holders[1].FieldByName("ErrorCode")
	return a.IsValid() && !a.IsZero() && !b.IsZero()
}

func missing(m mismatch) bool { return !m.values[1].IsValid() }
func surplus(m mismatch) bool { return !m.values[0].IsValid() }

// hollow holds for an entry that only one reply has, and that is about no partition.
func hollow(m mismatch) bool {
	if !missing(m) && !surplus(m) {
		return false
	}
	entry := m.show(0) + m.show(1)
	return strings.Contains(entry, "Partitions:null") && !strings.Contains(entry, "ErrorCode:")
}

// within holds under an entry whose name has one of these texts.
func within(names ...string) condition {
	return func(m mismatch) bool {
		return slices.ContainsFunc(names, func(name string) bool { return strings.Contains(m.where, name) })
	}
}

// beside holds where Kafka's entry has another field that prints so.
func beside(field, text string) condition {
	return func(m mismatch) bool { return show(m.holders[0].FieldByName(field)) == text }
}

func versions(first, last int16) condition {
	return func(m mismatch) bool { return m.req.GetVersion() >= first && m.req.GetVersion() <= last }
}

// repeats holds if a list in the request names something twice.
func repeats(m mismatch) bool { return hasRepeat(reflect.ValueOf(m.req).Elem()) }

func hasRepeat(v reflect.Value) bool {
	switch {
	case v.Kind() == reflect.Struct:
		for field, value := range v.Fields() {
			if field.IsExported() && hasRepeat(value) {
				return true
			}
		}
	case isList(v):
		seen := map[string]bool{}
		for i := range v.Len() {
			subject := subjectOf(v.Index(i).Interface())
			if seen[subject] || hasRepeat(v.Index(i)) {
				return true
			}
			seen[subject] = true
		}
	}
	return false
}

// askedFor holds if any field of the request with this name has one of the numbers.
func askedFor(field string, numbers ...int64) condition {
	return asked(field, func(v reflect.Value) bool { return slices.Contains(numbers, v.Int()) })
}

// sent holds if the header of any batch in the request meets the condition.
func sent(meets func(kmsg.RecordBatch) bool) condition {
	return asked("Records", func(v reflect.Value) bool {
		var batch kmsg.RecordBatch
		return batch.ReadFrom(v.Bytes()) == nil && meets(batch)
	})
}

// asked holds if any field of the request with this name meets the condition.
func asked(field string, meets func(reflect.Value) bool) condition {
	return func(m mismatch) (met bool) {
		visit(reflect.ValueOf(m.req), "", func(name string, v reflect.Value) { met = met || name == field && meets(v) })
		return met
	}
}

func isSet(v reflect.Value) bool { return !v.IsZero() }

// kafkas returns a number that stands beside the field in Kafka's reply.
func (m mismatch) kafkas(field string) int64 { return m.holders[0].FieldByName(field).Int() }
