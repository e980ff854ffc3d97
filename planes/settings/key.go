package settings

import (
	"cmp"
	"strings"
)

const (
	controlPrefix  = "control.plane."
	listenerPrefix = "listener.name."
)

// key is a row, and the part of the server that a prefix has narrowed it to.
type key struct {
	*row
	control   bool
	listener  string // in lower case, as in Kafka
	mechanism string // likewise
}

// parseKey reports false for a name that is not in the table, or not with that prefix.
func parseKey(name string) (key, bool) {
	if r := rowNamed(name); r != nil {
		return key{row: r}, true
	}
	if rest, ok := strings.CutPrefix(name, controlPrefix); ok {
		r := rowNamed(rest)
		return key{row: r, control: true}, r != nil && r.plane != nil
	}
	rest, ok := strings.CutPrefix(name, listenerPrefix)
	listener, rest, _ := strings.Cut(rest, ".")
	if !ok || listener == "" {
		return key{}, false
	}
	for _, perMechanism := range []string{lifetimeName, jaasName} {
		if mechanism, ok := strings.CutSuffix(rest, "."+perMechanism); ok {
			return key{row: rowNamed(perMechanism), listener: listener, mechanism: mechanism}, mechanism != ""
		}
	}
	r := rowNamed(rest)
	return key{row: r, listener: listener}, r != nil && r.listener != nil
}

func rowNamed(name string) *row {
	for i := range table {
		if table[i].name == name {
			return &table[i]
		}
	}
	return nil
}

// String is the inverse of parseKey.
func (k key) String() string {
	switch {
	case k.control:
		return controlPrefix + k.name
	case k.mechanism != "":
		return listenerPrefix + k.listener + "." + k.mechanism + "." + k.name
	case k.listener != "":
		return listenerPrefix + k.listener + "." + k.name
	}
	return k.name
}

// fallback is empty for one listener's setting, which has no default of its own.
func (k key) fallback() string {
	switch {
	case k.listener != "":
		return ""
	case k.control:
		return cmp.Or(k.controlFallback, k.row.fallback)
	}
	return k.row.fallback
}
