package topicapi

import (
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sluice/sluice/handlers/logs/internal/reject"
)

// maxSeparators is how many '.' and '_' a name may have for each of its spellings to be looked up.
const maxSeparators = 8

// collisions finds, for one request, the topics whose names differ from new ones only in '.' and '_'. Kafka
// refuses such a name, since monitoring systems take the two characters for one.
type collisions struct {
	bySpelling map[string]string // every topic, once a name has had too many separators
}

func (c *collisions) check(view View, name string) error {
	if other, found := c.find(view, name); found {
		return reject.With(kerr.InvalidTopicException,
			"topic %q collides with topic %q: they differ only in '.' and '_'", name, other)
	}
	return nil
}

func (c *collisions) find(view View, name string) (other string, found bool) {
	name = underscored(name)
	if strings.Count(name, "_") <= maxSeparators {
		return respell(view, "", name)
	}
	if c.bySpelling == nil {
		c.bySpelling = map[string]string{}
		for _, t := range view.Topics() {
			c.bySpelling[underscored(t.Name)] = t.Name
		}
	}
	other, found = c.bySpelling[name]
	return other, found
}

func underscored(name string) string { return strings.ReplaceAll(name, ".", "_") }

// respell looks for a topic whose name is start, and then rest with '.' or '_' for each '_'.
func respell(view View, start, rest string) (name string, found bool) {
	word, rest, more := strings.Cut(rest, "_")
	if !more {
		_, found = view.Topic(start + word)
		return start + word, found
	}
	if name, found = respell(view, start+word+".", rest); found {
		return name, true
	}
	return respell(view, start+word+"_", rest)
}
