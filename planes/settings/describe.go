package settings

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// A Description is a setting and its value, for showing to people. Its Type is never zero.
type Description struct {
	Setting

	// Value is the one in force, or "[hidden]" for a Secret that is set.
	Value string

	// Given is false if the value is simply the default.
	Given bool

	// PerListener says that a listener can have a value of its own, under the prefix "listener.name.<name>.".
	PerListener bool
}

// Describe returns every setting in force, Sluice's and the program's own, in order of name.
func (s *Settings) Describe() (described []Description) {
	for _, name := range s.namesInForce() {
		d := s.declaration(name)
		d.Value, d.Type = s.Get(name), cmp.Or(d.Type, d.impliedType())
		_, given := s.given[name]
		if d.Given = given || d.Value != d.Default; d.Secret && d.Value != "" {
			d.Value = hidden
		}
		described = append(described, d)
	}
	return described
}

// declaration returns what does not depend on the value. The name must be among those in force.
func (s *Settings) declaration(name string) Description {
	if own, ok := s.options.own(name); ok {
		return Description{Setting: own}
	}
	k, ok := parseKey(name)
	if !ok {
		return Description{Setting: Setting{Name: name, Live: true, Doc: "A quota for users or client ids."}}
	}
	return Description{
		Setting: Setting{
			Name: name, Default: k.fallback(), Doc: k.doc, Type: k.kind,
			Secret: k.is(confidential), Live: k.is(live | socket), Dynamic: k.is(dynamic) && !k.control,
		},
		PerListener: k.row.listener != nil && k.listener == "" && !k.control,
	}
}

func (d *Setting) impliedType() kmsg.ConfigType {
	n, err := strconv.ParseInt(d.Default, 10, 64)
	switch {
	case d.Secret:
		return kmsg.ConfigTypePassword
	case strings.EqualFold(d.Default, "true") || strings.EqualFold(d.Default, "false"):
		return kmsg.ConfigTypeBoolean
	case err != nil:
		return kmsg.ConfigTypeString
	case n == int64(int32(n)):
		return kmsg.ConfigTypeInt
	}
	return kmsg.ConfigTypeLong
}

// namesInForce is sorted.
func (s *Settings) namesInForce() (names []string) {
	for _, r := range table {
		names = append(names, r.name)
		if r.plane != nil && s.options.hasControlPlane() {
			names = append(names, controlPrefix+r.name)
		}
	}
	for _, own := range s.options.Own {
		names = append(names, own.Name)
	}
	for name := range s.given {
		if _, known := parseKey(name); (known && !slices.Contains(s.ignored, name)) || isQuota(name) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}
