package topicconfig

import (
	"maps"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sluice/sluice/handlers/logs/internal/reject"
)

// A NewTopic has the replicas of each partition already chosen, so that applying it does not
// depend on the placer. Its JSON form is stable, and may be stored.
type NewTopic struct {
	Name       string
	ID         [16]byte
	Configs    map[string]string
	Assignment [][]int32
}

// NewPartitions extends a topic that has From partitions.
type NewPartitions struct {
	TopicID    [16]byte
	From       int
	Assignment [][]int32
}

// AllBrokers stands for a broker's id in the settings that are the whole cluster's defaults.
const AllBrokers = -1

// A Change alters the settings of Broker or Group if one is set, and otherwise those of a topic. Its
// JSON form is stable, and may be stored.
type Change struct {
	TopicID [16]byte
	Broker  *int32 `json:",omitempty"`
	Group   string `json:",omitempty"`
	// Values has nil for a setting that returns to its default.
	Values map[string]*string
	// Replace returns every other setting to its default too.
	Replace bool `json:",omitempty"`
	// DerivedFrom has the old value of each setting whose new one was worked out from it. If that has
	// changed since, the answer is INVALID_UPDATE_VERSION.
	DerivedFrom map[string]string `json:",omitempty"`
}

// AppliedTo returns a changed copy of the settings.
func (c Change) AppliedTo(configs map[string]string) (map[string]string, error) {
	for name, old := range c.DerivedFrom {
		if configs[name] != old {
			return nil, reject.With(kerr.InvalidUpdateVersion, "another request has just changed the same setting")
		}
	}
	next := map[string]string{}
	if !c.Replace {
		maps.Copy(next, configs)
	}
	for name, value := range c.Values {
		if value == nil {
			delete(next, name)
		} else {
			next[name] = *value
		}
	}
	return next, nil
}
