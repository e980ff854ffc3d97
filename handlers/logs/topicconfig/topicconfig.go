// Package topicconfig says what a topic may be: its name, its id, its number of partitions, and the
// names, defaults and valid values of its settings.
package topicconfig

import (
	"fmt"
	"iter"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sluice/sluice/handlers/logs/internal/reject"
)

// Config is a topic's settings, with defaults filled in.
type Config struct {
	MaxMessageBytes       int64
	SegmentBytes          int64
	SegmentMillis         int64
	LogAppendTime         bool
	TimestampBeforeMillis int64
	TimestampAfterMillis  int64
	MinISR                int
	UncleanElection       bool
	FlushMessages         int64 // sync before acknowledging once this many records are not yet on the disk

	Delete, Compact                 bool  // cleanup.policy
	RetentionMillis, RetentionBytes int64 // negative for no limit
	DeleteRetentionMillis           int64
	MinCompactionLagMillis          int64
	MinDirtyRatio                   float64

	LeaderThrottled, FollowerThrottled Replicas
}

// settings holds only what the broker acts on. Any other name is refused, so
// that nobody believes in a rule that is not enforced.
var settings = map[string]setting{
	"max.message.bytes":               number(1<<20+12, 0, math.MaxInt32, func(c *Config, n int64) { c.MaxMessageBytes = n }),
	"segment.bytes":                   number(1<<30, 1<<20, math.MaxInt32, func(c *Config, n int64) { c.SegmentBytes = n }),
	"segment.ms":                      number(7*24*hour, 1, math.MaxInt64, func(c *Config, n int64) { c.SegmentMillis = n }),
	"message.timestamp.before.max.ms": number(math.MaxInt64, 0, math.MaxInt64, func(c *Config, n int64) { c.TimestampBeforeMillis = n }),
	"message.timestamp.after.max.ms":  number(hour, 0, math.MaxInt64, func(c *Config, n int64) { c.TimestampAfterMillis = n }),
	"message.timestamp.type":          either("CreateTime", "LogAppendTime", func(c *Config, second bool) { c.LogAppendTime = second }),
	"min.insync.replicas":             number(1, 1, math.MaxInt32, func(c *Config, n int64) { c.MinISR = int(n) }),
	"unclean.leader.election.enable":  either("false", "true", func(c *Config, second bool) { c.UncleanElection = second }),
	"flush.messages":                  number(math.MaxInt64, 1, math.MaxInt64, func(c *Config, n int64) { c.FlushMessages = n }),

	"cleanup.policy":            list("delete", parsePolicy),
	"retention.ms":              number(7*24*hour, -1, math.MaxInt64, func(c *Config, n int64) { c.RetentionMillis = n }),
	"retention.bytes":           number(-1, math.MinInt64, math.MaxInt64, func(c *Config, n int64) { c.RetentionBytes = n }),
	"delete.retention.ms":       number(24*hour, 0, math.MaxInt64, func(c *Config, n int64) { c.DeleteRetentionMillis = n }),
	"min.compaction.lag.ms":     number(0, 0, math.MaxInt64, func(c *Config, n int64) { c.MinCompactionLagMillis = n }),
	"min.cleanable.dirty.ratio": fraction("0.5", func(c *Config, x float64) { c.MinDirtyRatio = x }),

	"leader.replication.throttled.replicas":   list("", func(c *Config, items []string) error { return c.LeaderThrottled.parse(items) }),
	"follower.replication.throttled.replicas": list("", func(c *Config, items []string) error { return c.FollowerThrottled.parse(items) }),

	// Tools spell out these defaults of Kafka's, which are also what this broker does.
	"compression.type":      only("producer"),
	"flush.ms":              only(never),
	"index.interval.bytes":  only("4096"),
	"max.compaction.lag.ms": only(never),
	"preallocate":           only("false"),
	"remote.storage.enable": only("false"),
	"segment.jitter.ms":     only("0"),
}

const (
	hour  = 3_600_000 // milliseconds
	never = "9223372036854775807"
)

var settingNames = slices.Sorted(maps.Keys(settings))

// Defaults holds the broker's values for topic settings, by the topic's names for them. It may be
// nil, and must hold only values that pass [Check].
type Defaults map[string]string

// Get returns the value for a topic that does not override the named setting.
func (d Defaults) Get(name string) string {
	if value, set := d[name]; set {
		return value
	}
	return settings[name].fallback
}

// Known reports whether a topic has a setting of this name.
func Known(name string) bool {
	_, known := settings[name]
	return known
}

// IsList reports whether the named setting is a list, with commas between its items.
func IsList(name string) bool { return settings[name].isList }

// Check says what is wrong with a value for the named setting, which must exist.
func Check(name, value string) error {
	if err := settings[name].parse(new(Config), value); err != nil {
		return fmt.Errorf("must be %w", err)
	}
	return nil
}

// Settings yields the name and value in force of every setting, in name order.
func (d Defaults) Settings(overrides map[string]string) iter.Seq2[string, string] {
	return func(yield func(name, value string) bool) {
		for _, name := range settingNames {
			value, overridden := overrides[name]
			if !overridden {
				value = d.Get(name)
			}
			if !yield(name, value) {
				return
			}
		}
	}
}

// Parse lays a topic's overrides over the defaults. Its errors are refusals that name the setting.
func Parse(overrides map[string]string, defaults Defaults) (Config, error) {
	for name := range overrides {
		if !Known(name) {
			return Config{}, reject.With(kerr.InvalidConfig, "topic setting %.64q is not supported; these are: %s", name, strings.Join(settingNames, ", "))
		}
	}
	var c Config
	for name, value := range defaults.Settings(overrides) {
		if err := settings[name].parse(&c, value); err != nil {
			return Config{}, reject.With(kerr.InvalidConfig, "%s must be %v, not %.64q", name, err, value)
		}
	}
	return c, nil
}
