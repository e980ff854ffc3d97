// Package topicconfig says what a topic may be: its name, its id, its number of partitions, and the
// names, defaults and valid values of its settings. Package logs applies it for a store, so use it
// directly only in a server that keeps its own topics, or to check a name or a setting in advance.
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
	MaxMessageBytes        int64 // max.message.bytes
	MaxInflatedRecordBytes int64 // max.decompressed.message.bytes
	SegmentBytes           int64 // segment.bytes
	SegmentMillis          int64 // segment.ms
	LogAppendTime          bool  // message.timestamp.type
	TimestampBeforeMillis  int64 // message.timestamp.before.max.ms
	TimestampAfterMillis   int64 // message.timestamp.after.max.ms
	MinISR                 int   // min.insync.replicas
	UncleanElection        bool  // unclean.leader.election.enable
	FlushMessages          int64 // flush.messages: sync before acknowledging once so many records are not on the disk
	FlushMillis            int64 // flush.ms: sync once a record has been off the disk for this long

	// Compression is how batches are stored (compression.type), or nil for as they were sent.
	Compression *records.Compression

	Delete, Compact                 bool    // cleanup.policy
	RetentionMillis, RetentionBytes int64   // retention.ms and retention.bytes; negative for no limit
	DeleteRetentionMillis           int64   // delete.retention.ms
	MinCompactionLagMillis          int64   // min.compaction.lag.ms
	MaxCompactionLagMillis          int64   // max.compaction.lag.ms
	MinDirtyRatio                   float64 // min.cleanable.dirty.ratio

	// These are leader.replication.throttled.replicas and follower.replication.throttled.replicas.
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
