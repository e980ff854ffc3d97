// Package topicconfig says what a topic may be: its name, its id, its number of partitions, and the
// names, defaults and valid values of its settings.
package topicconfig

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers/logs/internal/reject"
	"github.com/sluice/sluice/protocol/records"
)

// Config is a topic's settings, with defaults filled in.
type Config struct {
	MaxMessageBytes       int64
	MaxInflatedBytes      int64 // of one record in a compressed batch
	SegmentBytes          int64
	SegmentMillis         int64
	LogAppendTime         bool
	TimestampBeforeMillis int64
	TimestampAfterMillis  int64
	MinISR                int
	UncleanElection       bool
	FlushMessages         int64 // sync before acknowledging once this many records are not yet on the disk
	FlushMillis           int64 // sync once a record has been off the disk for this long

	// Compression is how batches are stored, or nil for as they were sent.
	Compression *records.Compression

	Delete, Compact                 bool  // cleanup.policy
	RetentionMillis, RetentionBytes int64 // negative for no limit
	DeleteRetentionMillis           int64
	MinCompactionLagMillis          int64
	MaxCompactionLagMillis          int64
	MinDirtyRatio                   float64

	LeaderThrottled, FollowerThrottled Replicas
}

// A Definition describes one of a topic's settings.
type Definition struct {
	Name, Default string

	// BrokerName is that of the broker's setting that replaces Default, or empty if there is none.
	BrokerName string

	// Doc says in one sentence what the setting does.
	Doc string

	values values
}

// Definitions returns every setting, in order of name.
func Definitions() []Definition { return slices.Clone(definitions) }

// Lookup finds a setting by the topic's name for it.
func Lookup(name string) (Definition, bool) {
	i, found := slices.BinarySearchFunc(definitions, name, func(d Definition, name string) int {
		return cmp.Compare(d.Name, name)
	})
	if !found {
		return Definition{}, false
	}
	return definitions[i], true
}

// Type returns what Kafka calls the setting's values.
func (d Definition) Type() kmsg.ConfigType { return d.values.kind }

// Check says what is wrong with a value.
func (d Definition) Check(value string) error {
	if err := d.values.read(new(parsed), value); err != nil {
		return fmt.Errorf("must be %w", err)
	}
	return nil
}

// Defaults holds the broker's values for topic settings, by the topic's names for them. It may be
// nil, and must hold only values that pass [Definition.Check].
type Defaults map[string]string

// Get returns the value for a topic that does not override the named setting.
func (d Defaults) Get(name string) string {
	if value, set := d[name]; set {
		return value
	}
	definition, _ := Lookup(name)
	return definition.Default
}

// parsed is a Config, and the settings that count only together.
type parsed struct {
	Config
	levels [records.Zstd + 1]int
}

// Parse lays a topic's overrides over the defaults. Its errors are refusals that name the setting.
func Parse(overrides map[string]string, defaults Defaults) (Config, error) {
	for name := range overrides {
		if _, known := Lookup(name); !known {
			return Config{}, reject.With(kerr.InvalidConfig, "a topic has no setting %.64q", name)
		}
	}
	var p parsed
	for _, d := range definitions {
		value, overridden := overrides[d.Name]
		if !overridden {
			value = defaults.Get(d.Name)
		}
		if err := d.values.read(&p, value); err != nil {
			return Config{}, reject.With(kerr.InvalidConfig, "%s must be %v, not %.64q", d.Name, err, value)
		}
	}
	if p.Compression != nil {
		p.Compression.Level = p.levels[p.Compression.Codec]
	}
	return p.Config, nil
}

// Validate is [Parse] for settings that are about to be stored, which must also agree with each other.
// Those already stored need not, or a change to the defaults could stop a topic.
func Validate(overrides map[string]string, defaults Defaults) error {
	c, err := Parse(overrides, defaults)
	setsLag := overrides["min.compaction.lag.ms"] != "" || overrides["max.compaction.lag.ms"] != ""
	if err == nil && setsLag && c.MinCompactionLagMillis > c.MaxCompactionLagMillis {
		return reject.With(kerr.InvalidConfig, "min.compaction.lag.ms, %d, must not exceed max.compaction.lag.ms, %d",
			c.MinCompactionLagMillis, c.MaxCompactionLagMillis)
	}
	return err
}
