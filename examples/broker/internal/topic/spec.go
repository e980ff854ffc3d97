package topic

import (
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sluice/sluice/examples/broker/internal/reject"
)

// MaxPartitions is the most that one topic may have.
const MaxPartitions = 10_000

// A Spec is what a topic's creator chooses.
type Spec struct {
	Name       string            `json:"name"`
	Partitions int32             `json:"partitions"`
	Overrides  map[string]string `json:"overrides,omitempty"` // settings, by Kafka's names
}

// Validate checks s and returns the settings that it leads to.
func (s Spec) Validate(defaults Defaults) (Config, error) {
	if err := ValidateName(s.Name); err != nil {
		return Config{}, err
	}
	if s.Partitions < 1 || s.Partitions > MaxPartitions {
		return Config{}, reject.With(kerr.InvalidPartitions, "a topic has 1 to %d partitions, not %d", MaxPartitions, s.Partitions)
	}
	return parseConfig(s.Overrides, defaults)
}
