package node

import (
	"maps"
	"math"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sluice/sluice/examples/broker/internal/storage/aside"
	"github.com/sluice/sluice/handlers/logs/topicconfig"
	"github.com/sluice/sluice/planes/settings"
)

const (
	retentionCheckName = "log.retention.check.interval.ms"
	cleanerBackoffName = "log.cleaner.backoff.ms"
	asideBytesName     = "log.aside.retention.bytes"
	asideHoursName     = "log.aside.retention.hours"
	sessionSlotsName   = "max.incremental.fetch.session.cache.slots"
	producerExpiryName = "producer.id.expiration.ms"
	scrubRateName      = "log.scrub.bytes.per.second"
	minISRName         = "min.insync.replicas"
	openSegmentsName   = "log.max.open.segments"
)

// maxAsideHours is a century, which a time.Duration can hold.
const maxAsideHours = 876_000

// topicSettings pairs the broker's name for each default with the topic's.
var topicSettings = map[string]string{
	"message.max.bytes":                   "max.message.bytes",
	"compression.type":                    "compression.type",
	"log.segment.bytes":                   "segment.bytes",
	"log.message.timestamp.type":          "message.timestamp.type",
	"log.message.timestamp.before.max.ms": "message.timestamp.before.max.ms",
	"log.message.timestamp.after.max.ms":  "message.timestamp.after.max.ms",
	"log.flush.interval.messages":         "flush.messages",
	"log.cleanup.policy":                  "cleanup.policy",
	"log.retention.bytes":                 "retention.bytes",
	"log.cleaner.delete.retention.ms":     "delete.retention.ms",
	"log.cleaner.min.compaction.lag.ms":   "min.compaction.lag.ms",
	"log.cleaner.min.cleanable.ratio":     "min.cleanable.dirty.ratio",
	minISRName:                            minISRName,
	uncleanName:                           uncleanName,
}

// topicPeriods are the defaults that a broker may give in several units. They run from the
// coarsest to the finest, which wins.
var topicPeriods = []struct {
	name, topicName, fallback string
	unit                      time.Duration
	least, most               int
}{
	{"log.retention.hours", "retention.ms", "168", time.Hour, -1, math.MaxInt32},
	{"log.retention.minutes", "retention.ms", "", time.Minute, -1, math.MaxInt32},
	{"log.retention.ms", "retention.ms", "", time.Millisecond, -1, math.MaxInt},
	{"log.roll.hours", "segment.ms", "168", time.Hour, 1, math.MaxInt32},
	{"log.roll.ms", "segment.ms", "", time.Millisecond, 1, math.MaxInt},
}

func logSettings() []settings.Setting {
	own := []settings.Setting{
		{Name: retentionCheckName, Default: "300000", Check: between(1, math.MaxInt32)},
		{Name: cleanerBackoffName, Default: "15000", Check: between(1, math.MaxInt32)},
		{Name: asideBytesName, Default: "10737418240", Check: between(-1, math.MaxInt)},
		{Name: asideHoursName, Default: "168", Check: between(-1, maxAsideHours)},
		{Name: sessionSlotsName, Default: "1000", Check: between(0, math.MaxInt32)},
		{Name: producerExpiryName, Default: "86400000", Check: between(1, math.MaxInt32)},
		{Name: scrubRateName, Default: "16777216", Check: between(0, math.MaxInt32)},
		{Name: openSegmentsName, Default: "4096", Check: between(1, math.MaxInt32)},
	}
	for name, topicName := range topicSettings {
		check := func(value string) error { return topicconfig.Check(topicName, value) }
		own = append(own, settings.Setting{Name: name, Default: topicconfig.Defaults{}.Get(topicName), Check: check})
	}
	for _, period := range topicPeriods {
		own = append(own, settings.Setting{Name: period.name, Default: period.fallback, Check: between(period.least, period.most)})
	}
	return own
}

func asideLimits(s *settings.Settings) aside.Limits {
	bytes, _ := strconv.ParseInt(s.Get(asideBytesName), 10, 64)
	return aside.Limits{Bytes: bytes, Age: time.Duration(number(s, asideHoursName)) * time.Hour}
}

// openSegments keeps within the quarter of the process's descriptors that connections leave for files.
func openSegments(s *settings.Settings) int {
	limit := int(number(s, openSegmentsName))
	var process unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_NOFILE, &process) == nil {
		limit = int(min(uint64(limit), uint64(process.Cur)/4)) //nolint:unconvert // the type differs between systems
	}
	return limit
}

// topicDefaults holds only the values that differ from the built-in ones.
func topicDefaults(s *settings.Settings) topicconfig.Defaults {
	defaults := topicconfig.Defaults{}
	for name, topicName := range topicSettings {
		defaults[topicName] = s.Get(name)
	}
	for _, period := range topicPeriods {
		if n, err := strconv.ParseInt(s.Get(period.name), 10, 64); err == nil {
			defaults[period.topicName] = strconv.FormatInt(max(n*period.unit.Milliseconds(), -1), 10)
		}
	}
	maps.DeleteFunc(defaults, func(name, value string) bool { return value == topicconfig.Defaults{}.Get(name) })
	return defaults
}
