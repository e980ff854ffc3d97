package settings

import (
	"fmt"
	"io"
	"slices"
	"strings"
)

const hidden = "[hidden]"

var (
	escapeValue = strings.NewReplacer(`\`, `\\`, "\n", `\n`, "\r", `\r`)
	escapeName  = strings.NewReplacer(`\`, `\\`, "\n", `\n`, "\r", `\r`, " ", `\ `, "=", `\=`, ":", `\:`)
)

// Print writes every setting in force, defaults included, as a properties file. Secrets are hidden.
// Ignored settings follow as comments, with their values hidden too.
func (s *Settings) Print(w io.Writer) error {
	var text strings.Builder
	for _, name := range s.namesInForce() {
		value := s.Get(name)
		if own, _ := s.options.own(name); own.Secret && value != "" {
			value = hidden
		}
		fmt.Fprintf(&text, "%s=%s\n", escapeName.Replace(name), escapeValue.Replace(value))
	}
	for _, name := range s.ignored {
		fmt.Fprintf(&text, "# ignored: %s=%s\n", escapeName.Replace(name), hidden)
	}
	_, err := io.WriteString(w, text.String())
	return err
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
