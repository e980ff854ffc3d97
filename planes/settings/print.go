package settings

import (
	"fmt"
	"io"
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
	for _, d := range s.Describe() {
		fmt.Fprintf(&text, "%s=%s\n", escapeName.Replace(d.Name), escapeValue.Replace(d.Value))
	}
	for _, name := range s.ignored {
		fmt.Fprintf(&text, "# ignored: %s=%s\n", escapeName.Replace(name), hidden)
	}
	_, err := io.WriteString(w, text.String())
	return err
}
