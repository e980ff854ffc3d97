// Package garble lets a fuzz target turn sensible messages into well-formed but senseless ones.
// Mutating their JSON instead would mostly test encoding/json, and long inputs take minutes to minimize.
package garble

import (
	"flag"
	"iter"
	"math"
	"reflect"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const maxMessages, maxEdits = 12, 3

// A Script is a fuzzer's input. For each message it has a byte that chooses it, one that counts its
// edits, and two for each edit: where and what.
type Script []byte

// Seed adds a script for each of so many messages, and one that has them all in order.
// It also cuts short the minimizing of new inputs, which would otherwise take most of a run.
func Seed(f *testing.F, messages int) {
	if limit := flag.Lookup("test.fuzzminimizetime"); limit.Value.String() == limit.DefValue {
		require.NoError(f, limit.Value.Set("20x"))
	}
	var all []byte
	for i := range byte(messages) {
		all = append(all, i, 0)
		f.Add([]byte{i, 1, i, i})
	}
	f.Add(all)
}

func (s *Script) next() (b byte) {
	if len(*s) > 0 {
		b, *s = (*s)[0], (*s)[1:]
	}
	return b
}

// Choices yields numbers below n until the script ends.
func (s *Script) Choices(n int) iter.Seq[int] {
	return func(yield func(int) bool) {
		for i := 0; i < maxMessages && len(*s) > 0; i++ {
			if !yield(int(s.next()) % n) {
				return
			}
		}
	}
}

// Edit changes a few of the exported values that message, a pointer, leads to.
func (s *Script) Edit(message any) {
	for range s.next() % (maxEdits + 1) {
		if all := places(nil, reflect.ValueOf(message).Elem()); len(all) > 0 {
			change(all[int(s.next())%len(all)], int(s.next()))
		}
	}
}

func places(all []reflect.Value, v reflect.Value) []reflect.Value {
	if !v.CanSet() {
		return all
	}
	switch v.Kind() {
	case reflect.Struct:
		for i := range v.NumField() {
			all = places(all, v.Field(i))
		}
		return all
	case reflect.Pointer:
		all = places(all, v.Elem())
	case reflect.Slice:
		for i := 0; i < v.Len() && v.Type().Elem().Kind() != reflect.Uint8; i++ {
			all = places(all, v.Index(i))
		}
	}
	return append(all, v)
}

var (
	numbers = []int64{0, 1, 2, 3, 4, 5, 9, 100, -1, -2, math.MaxInt32, math.MinInt32, math.MaxInt64, math.MinInt64}
	texts   = []string{"", "1", "2", "t", "u", "true", "..", "a/b", "\x00\xff", "{}", "unclean.leader.election.enable", strings.Repeat("x", 1<<15)}
)

func change(v reflect.Value, how int) {
	number := func(old int64) int64 {
		if how%4 == 0 {
			return old + int64(how/4%7-3)
		}
		return numbers[how/4%len(numbers)]
	}
	switch kind := v.Kind(); {
	case v.CanInt():
		v.SetInt(number(v.Int()))
	case v.CanUint():
		v.SetUint(uint64(number(int64(v.Uint()))))
	case kind == reflect.Bool:
		v.SetBool(!v.Bool())
	case kind == reflect.String:
		v.SetString(texts[how%len(texts)])
	case kind == reflect.Array:
		v.Index(0).SetUint(uint64(how % 4)) // an id
	case how%4 == 0:
		v.SetZero()
	case kind == reflect.Pointer:
		v.Set(made(v.Type().Elem(), how/4).Addr())
	case kind == reflect.Map:
		v.Set(reflect.MakeMap(v.Type()))
		v.SetMapIndex(made(v.Type().Key(), how/4), made(v.Type().Elem(), how))
	case kind == reflect.Slice:
		v.Set(changedSlice(v, how))
	}
}

func changedSlice(v reflect.Value, how int) reflect.Value {
	switch {
	case v.Type().Elem().Kind() == reflect.Uint8:
		return reflect.ValueOf([]byte(texts[how/4%len(texts)])).Convert(v.Type())
	case how%4 == 1 || v.Len() == 0:
		return reflect.Append(v.Slice3(0, v.Len(), v.Len()), made(v.Type().Elem(), how/4))
	case how%4 == 2:
		return reflect.Append(v.Slice3(0, v.Len(), v.Len()), v.Index(how/4%v.Len()))
	}
	return v.Slice(1, v.Len())
}

func made(t reflect.Type, how int) reflect.Value {
	v := reflect.New(t).Elem()
	if t.Kind() != reflect.Struct {
		change(v, how)
	}
	return v
}
