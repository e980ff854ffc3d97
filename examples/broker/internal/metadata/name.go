package metadata

import (
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sluice/sluice/examples/broker/internal/reject"
)

// MaxNameBytes leaves room in a file name for a dash and a partition number.
const MaxNameBytes = 249

// ValidateName applies Kafka's rules, which also make a name safe as one
// element of a path.
func ValidateName(name string) error {
	switch {
	case name == "" || name == "." || name == "..":
		return reject.With(kerr.InvalidTopicException, "a topic cannot be named %q", name)
	case len(name) > MaxNameBytes:
		return reject.With(kerr.InvalidTopicException, "the topic name has %d bytes and the limit is %d", len(name), MaxNameBytes)
	case strings.ContainsFunc(name, illegalInName):
		return reject.With(kerr.InvalidTopicException, "topic name %.64q may hold only ASCII letters, digits, '.', '_' and '-'", name)
	}
	return nil
}

func illegalInName(r rune) bool {
	legal := 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' || r == '.' || r == '_' || r == '-'
	return !legal
}
