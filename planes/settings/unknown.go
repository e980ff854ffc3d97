package settings

import (
	"fmt"
	"regexp"
	"strings"
)

// securityWords mark a name as being about security, wherever they are in it.
var securityWords = regexp.MustCompile(`(?i)ssl|tls|sasl|secur|auth|principal|jaas|kerberos|(key|trust)store|delegation|super.users|(\b|_)acls?(\b|_)`)

// unsupported has advice for the security settings that Kafka's users most often bring.
var unsupported = []struct{ suffix, harmless, advice string }{
	{jaasName, "", "its only prefix is " + listenerPrefix + "<name>., and then optionally <mechanism>."},
	{"authorizer.class.name", "", "there is no authorizer, so every client that logs in could do anything"},
	{"principal.builder.class", "org.apache.kafka.common.security.authenticator.DefaultKafkaPrincipalBuilder", principalAdvice},
	{"ssl.principal.mapping.rules", "DEFAULT", principalAdvice},
	{"ssl.key.password", "", pemAdvice},
	{"ssl.keystore.password", "", pemAdvice},
	{"ssl.truststore.password", "", pemAdvice},
	{"ssl.cipher.suites", "", "the cipher suites are Go's defaults"},
}

const principalAdvice = "a principal is the SASL user or the certificate's whole subject"

// unknown stops the start for a name that is, or may have been meant as, a security setting. It
// never quotes the value.
func (s *Settings) unknown(name string) error {
	value := s.given[name]
	for _, u := range unsupported {
		if !strings.HasSuffix(name, u.suffix) {
			continue
		}
		if value != u.harmless {
			return fmt.Errorf("%.200s cannot be honoured: %s", name, u.advice)
		}
		s.ignore(name, u.advice)
		return nil
	}
	meant := nearest(name)
	hint := ""
	if meant != nil {
		hint = "; did you mean " + meant.name + "?"
	}
	switch {
	case !strings.Contains(name, ".") && strings.Trim(value, "=") == "":
		s.warn("a line that is not name=value is ignored") // and not quoted: it may be a stray password
	case securityWords.MatchString(name) || (meant != nil && meant.is(security)):
		return fmt.Errorf("%.200s cannot be honoured: it looks like a security setting, and Sluice has none by that name%s", name, hint)
	default:
		s.ignore(name, "Sluice has no such setting"+hint)
	}
	return nil
}

// nearest returns a row whose name is within two slips of the given one, or nil.
func nearest(name string) *row {
	const slips = 2
	name = strings.ToLower(name)
	if rest, ok := strings.CutPrefix(name, listenerPrefix); ok {
		_, name, _ = strings.Cut(rest, ".")
	}
	for i := range table {
		if withinEdits(name, table[i].name, slips) {
			return &table[i]
		}
	}
	return nil
}

// withinEdits reports whether at most n insertions, deletions and replacements turn a into b.
func withinEdits(a, b string, n int) bool {
	for a != "" && b != "" && a[0] == b[0] {
		a, b = a[1:], b[1:]
	}
	if a == "" || b == "" {
		return len(a)+len(b) <= n
	}
	return n > 0 && (withinEdits(a[1:], b, n-1) || withinEdits(a, b[1:], n-1) || withinEdits(a[1:], b[1:], n-1))
}
