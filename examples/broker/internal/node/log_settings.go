package node

import (
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sys/unix"

	"github.com/sluice/sluice/examples/broker/internal/storage/aside"
	"github.com/sluice/sluice/examples/broker/internal/tuning"
	"github.com/sluice/sluice/planes/settings"
)

const (
	retentionCheckName = "log.retention.check.interval.ms"
	cleanerBackoffName = "log.cleaner.backoff.ms"
	asideBytesName     = "log.aside.retention.bytes"
	asideHoursName     = "log.aside.retention.hours"
	sessionSlotsName   = "max.incremental.fetch.session.cache.slots"
	producerExpiryName = "producer.id.expiration.ms"
	selectorName       = "replica.selector.class"
	scrubRateName      = "log.scrub.bytes.per.second"
	minISRName         = "min.insync.replicas"
	openSegmentsName   = "log.max.open.segments"
)

// maxAsideHours is a century, which a time.Duration can hold.
const maxAsideHours = 876_000

func logSettings() []settings.Setting {
	own := []settings.Setting{
		{Name: retentionCheckName, Default: "300000", Check: between(1, math.MaxInt32), Type: kmsg.ConfigTypeLong,
			Doc: "How often old segments are looked for."},
		{Name: cleanerBackoffName, Default: "15000", Check: between(1, math.MaxInt32),
			Live: true, Dynamic: true, Type: kmsg.ConfigTypeLong,
			Doc: "The pause between rounds of compaction."},
		{Name: asideBytesName, Default: "10737418240", Check: between(-1, math.MaxInt),
			Doc: "How much set-aside data is kept; -1 for no limit."},
		{Name: asideHoursName, Default: "168", Check: between(-1, maxAsideHours),
			Doc: "How long set-aside data is kept; -1 for ever."},
		{Name: sessionSlotsName, Default: "1000", Check: between(0, math.MaxInt32),
			Doc: "How many consumers may have a fetch session."},
		{Name: producerExpiryName, Default: "86400000", Check: between(1, math.MaxInt32), Live: true, Dynamic: true,
			Doc: "How long a partition remembers a silent idempotent producer."},
		{Name: selectorName,
			Doc: "Kafka's RackAwareReplicaSelector lets a consumer read from a replica in its `client.rack`."},
		{Name: scrubRateName, Default: "16777216", Check: between(0, math.MaxInt32),
			Doc: "How fast the broker checks its logs after a start; 0 for not at all."},
		{Name: openSegmentsName, Default: "4096", Check: between(1, math.MaxInt32),
			Doc: "How many segment files stay open, up to a quarter of the descriptor limit."},
	}
	return append(own, tuning.TopicDefaultSettings()...)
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

const rackAwareSelector = "org.apache.kafka.common.replica.RackAwareReplicaSelector"

func checkSelector(value string) error {
	if value != "" && value != rackAwareSelector {
		return fmt.Errorf("must be empty, or %s", rackAwareSelector)
	}
	return nil
}
