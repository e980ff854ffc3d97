package differ

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// visit calls f with every value in a message that is not a struct, list or pointer, and the name of its field.
func visit(v reflect.Value, name string, f func(name string, v reflect.Value)) {
	switch {
	case v.Kind() == reflect.Pointer:
		if !v.IsNil() {
			visit(v.Elem(), name, f)
		}
	case v.Kind() == reflect.Struct:
		for field, value := range v.Fields() {
			if field.IsExported() {
				visit(value, field.Name, f)
			}
		}
	case isList(v):
		for i := range v.Len() {
			visit(v.Index(i), name, f)
		}
	case v.IsValid():
		f(name, v)
	}
}

func isList(v reflect.Value) bool {
	return v.Kind() == reflect.Slice && v.Type().Elem().Kind() != reflect.Uint8
}

// codes lists the error codes of a reply, at every depth, without the zeros.
func codes(resp kmsg.Response) (all []int16) {
	visit(reflect.ValueOf(resp), "", func(name string, v reflect.Value) {
		if name == "ErrorCode" && !v.IsZero() {
			all = append(all, int16(v.Int()))
		}
	})
	return all
}

func hasCode(resp kmsg.Response, err *kerr.Error) bool { return slices.Contains(codes(resp), err.Code) }
func succeeded(resp kmsg.Response) bool                { return resp != nil && len(codes(resp)) == 0 }

// onTheWire returns a copy of req with only what its version carries.
func onTheWire(req kmsg.Request) kmsg.Request {
	copied := kmsg.RequestForKey(req.Key())
	copied.SetVersion(req.GetVersion())
	if err := copied.ReadFrom(req.AppendTo(nil)); err != nil {
		panic(fmt.Sprintf("differ: generated a malformed %T: %v", req, err))
	}
	return copied
}

func describe(req kmsg.Request) string {
	return fmt.Sprintf("%s v%d %s", apiName(req), req.GetVersion(), show(reflect.ValueOf(req)))
}

// show prints a value on one line, telling null from empty.
func show(v reflect.Value) string {
	const longest = 60 // of a string or bytes
	var parts []string
	switch {
	case !v.IsValid():
		return "absent"
	case (v.Kind() == reflect.Pointer || v.Kind() == reflect.Slice) && v.IsNil():
		return "null"
	case v.Kind() == reflect.Pointer:
		return show(v.Elem())
	case v.Type() == reflect.TypeFor[kmsg.Tags]():
		return fmt.Sprint(v)
	case v.Kind() == reflect.Struct:
		for field, value := range v.Fields() {
			if field.Name != "Version" && field.IsExported() && (field.Name != "UnknownTags" || !value.IsZero()) {
				parts = append(parts, field.Name+":"+show(value))
			}
		}
		return "{" + strings.Join(parts, " ") + "}"
	case isList(v):
		for i := range v.Len() {
			parts = append(parts, show(v.Index(i)))
		}
		return "[" + strings.Join(parts, " ") + "]"
	case v.Kind() == reflect.Array && v.IsZero():
		return "0"
	case v.Kind() == reflect.Array:
		return fmt.Sprintf("%x", v)
	case v.Kind() != reflect.String && v.Kind() != reflect.Slice:
		return fmt.Sprint(v)
	case v.Len() > 2*longest:
		return fmt.Sprintf("%q...(%d bytes)", v.Slice(0, longest), v.Len())
	}
	return fmt.Sprintf("%q", v)
}

// mentions reports whether any string in a reply is this one.
func mentions(resp kmsg.Response, text string) (found bool) {
	visit(reflect.ValueOf(resp), "", func(_ string, v reflect.Value) {
		found = found || v.Kind() == reflect.String && v.String() == text
	})
	return found
}
