package protocol

import (
	"fmt"
	"math"
	"reflect"
)

// Message is a kmsg request or response.
//
// Deprecated: This is plumbing between Sluice's own packages, which a program has no need of.
type Message interface {
	AppendTo([]byte) []byte
	IsFlexible() bool
}

var errLongString = fmt.Errorf("a string is longer than the protocol's limit of %d bytes", math.MaxInt16)

// Footprint estimates the memory that a message keeps alive. It leaves out byte fields, which
// point into memory that is counted elsewhere.
//
// Deprecated: This is plumbing between Sluice's own packages, which a program has no need of.
func Footprint(m Message) int { return measure(m).bytes }

type measurement struct{ bytes, longestString int }

// measure uses reflection because kmsg has no size call and over two hundred message types.
func measure(m Message) measurement {
	var total measurement
	total.add(reflect.ValueOf(m))
	return total
}

// add counts what v points to; v's own bytes belong to whatever holds it.
func (m *measurement) add(v reflect.Value) {
	const emptyMapBytes, mapEntryBytes = 336, 80
	switch v.Kind() {
	case reflect.String:
		m.bytes += v.Len()
		m.longestString = max(m.longestString, v.Len())
	case reflect.Pointer:
		if !v.IsNil() {
			m.bytes += int(v.Type().Elem().Size())
			m.add(v.Elem())
		}
	case reflect.Struct:
		for i := range v.NumField() {
			m.add(v.Field(i))
		}
	case reflect.Map:
		if !v.IsNil() {
			m.bytes += emptyMapBytes + mapEntryBytes*v.Len()
		}
	case reflect.Slice:
		elem := v.Type().Elem()
		if elem.Kind() != reflect.Uint8 {
			m.bytes += v.Cap() * int(elem.Size())
		}
		if elem.Kind() == reflect.Struct || elem.Kind() == reflect.String {
			for i := range v.Len() {
				m.add(v.Index(i))
			}
		}
	}
}
