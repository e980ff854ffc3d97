package topicconfig

import (
	"math"

	"github.com/sluice/sluice/protocol/records"
)

const (
	never = "9223372036854775807"
	day   = "86400000"
	week  = "604800000"

	hint     = "A tuning hint, which is stored and has no effect."
	untiered = "Stored, and has no effect without tiered storage."
)

// definitions has every topic setting of Kafka 4.4, with its default and range. It is in order of name.
var definitions = []Definition{{
	Name: "cleanup.policy", BrokerName: "log.cleanup.policy", Default: "delete",
	Doc: "`delete`, `compact`, both, or empty to keep everything.", values: list(readPolicy),
}, {
	Name: "compression.gzip.level", BrokerName: "compression.gzip.level", Default: "-1",
	Doc: "The gzip level, from 1 to 9, or -1 for the codec's default.", values: gzipLevel(),
}, {
	Name: "compression.lz4.level", BrokerName: "compression.lz4.level", Default: "9",
	Doc:    "The lz4 level, from 1 to 17. As in Kafka, 9 is the fastest.",
	values: integer(1, 17, func(p *parsed, n int64) { p.levels[records.LZ4] = int(n) }),
}, {
	Name: "compression.type", BrokerName: "compression.type", Default: "producer",
	Doc:    "How batches are stored: as the `producer` sent them, `uncompressed`, `gzip`, `snappy`, `lz4` or `zstd`.",
	values: compressionType(),
}, {
	Name: "compression.zstd.level", BrokerName: "compression.zstd.level", Default: "3",
	Doc:    "The zstd level, up to 22. The nearest of four speeds is used.",
	values: integer(-131072, 22, func(p *parsed, n int64) { p.levels[records.Zstd] = int(n) }),
}, {
	Name: "delete.retention.ms", BrokerName: "log.cleaner.delete.retention.ms", Default: day,
	Doc:    "How long compaction keeps a record with a null value.",
	values: long(0, func(p *parsed, n int64) { p.DeleteRetentionMillis = n }),
}, {
	Name: "errors.deadletterqueue.group.enable", Default: "false",
	Doc: "Stored, and has no effect without share groups.", values: boolean(nil),
}, {
	Name: "file.delete.delay.ms", BrokerName: "log.segment.delete.delay.ms", Default: "60000",
	Doc: hint, values: long(0, nil),
}, {
	Name: "flush.messages", BrokerName: "log.flush.interval.messages", Default: never,
	Doc:    "Syncs before acknowledging once this many records are not on the disk.",
	values: long(1, func(p *parsed, n int64) { p.FlushMessages = n }),
}, {
	Name: "flush.ms", BrokerName: "log.flush.interval.ms", Default: never,
	Doc:    "Syncs in the background once a record has been off the disk for this long.",
	values: long(0, func(p *parsed, n int64) { p.FlushMillis = n }),
}, {
	Name:   "follower.replication.throttled.replicas",
	Doc:    "The replicas that a follower's throttle covers, as `partition:broker,...` or `*`.",
	values: list(func(p *parsed, items []string) error { return p.FollowerThrottled.parse(items) }),
}, {
	Name: "index.interval.bytes", BrokerName: "log.index.interval.bytes", Default: "4096",
	Doc: hint, values: integer(0, math.MaxInt32, nil),
}, {
	Name:   "leader.replication.throttled.replicas",
	Doc:    "The replicas that a leader's throttle covers, as `partition:broker,...` or `*`.",
	values: list(func(p *parsed, items []string) error { return p.LeaderThrottled.parse(items) }),
}, {
	Name: "local.retention.bytes", BrokerName: "log.local.retention.bytes", Default: "-2",
	Doc: untiered, values: long(-2, nil),
}, {
	Name: "local.retention.ms", BrokerName: "log.local.retention.ms", Default: "-2",
	Doc: untiered, values: long(-2, nil),
}, {
	Name: "max.compaction.lag.ms", BrokerName: "log.cleaner.max.compaction.lag.ms", Default: never,
	Doc:    "The age at which a record is compacted, however little of the log is new.",
	values: long(1, func(p *parsed, n int64) { p.MaxCompactionLagMillis = n }),
}, {
	Name: "max.decompressed.message.bytes", BrokerName: "max.decompressed.message.bytes", Default: "2147483639",
	Doc:    "The largest record that a producer may send in a compressed batch.",
	values: integer(1, 2147483639, func(p *parsed, n int64) { p.MaxInflatedRecordBytes = n }),
}, {
	Name: "max.message.bytes", BrokerName: "message.max.bytes", Default: "1048588",
	Doc:    "The largest batch, both as it is sent and as it is stored.",
	values: integer(0, math.MaxInt32, func(p *parsed, n int64) { p.MaxMessageBytes = n }),
}, {
	Name: "message.timestamp.after.max.ms", BrokerName: "log.message.timestamp.after.max.ms", Default: "3600000",
	Doc:    "How far a timestamp may lead the broker's clock.",
	values: long(0, func(p *parsed, n int64) { p.TimestampAfterMillis = n }),
}, {
	Name: "message.timestamp.before.max.ms", BrokerName: "log.message.timestamp.before.max.ms", Default: never,
	Doc:    "How far a timestamp may trail the broker's clock.",
	values: long(0, func(p *parsed, n int64) { p.TimestampBeforeMillis = n }),
}, {
	Name: "message.timestamp.type", BrokerName: "log.message.timestamp.type", Default: "CreateTime",
	Doc: "`CreateTime` keeps the producer's timestamps, and `LogAppendTime` replaces them.", values: timestampType(),
}, {
	Name: "min.cleanable.dirty.ratio", BrokerName: "log.cleaner.min.cleanable.ratio", Default: "0.5",
	Doc:    "The share of a log that must be new before it is compacted again.",
	values: fraction(func(p *parsed, x float64) { p.MinDirtyRatio = x }),
}, {
	Name: "min.compaction.lag.ms", BrokerName: "log.cleaner.min.compaction.lag.ms", Default: "0",
	Doc:    "How long a record is safe from compaction.",
	values: long(0, func(p *parsed, n int64) { p.MinCompactionLagMillis = n }),
}, {
	Name: "min.insync.replicas", BrokerName: "min.insync.replicas", Default: "1",
	Doc:    "How many replicas must be in sync for acks=all writes, capped at the replication factor.",
	values: integer(1, math.MaxInt32, func(p *parsed, n int64) { p.MinISR = int(n) }),
}, {
	Name: "preallocate", BrokerName: "log.preallocate", Default: "false", Doc: hint, values: boolean(nil),
}, {
	Name: "remote.copy.lag.bytes", BrokerName: "log.remote.copy.lag.bytes", Default: "-1",
	Doc: untiered, values: long(-1, nil),
}, {
	Name: "remote.copy.lag.ms", BrokerName: "log.remote.copy.lag.ms", Default: "0", Doc: untiered, values: long(-1, nil),
}, {
	Name: "remote.log.copy.disable", Default: "false", Doc: untiered, values: boolean(nil),
}, {
	Name: "remote.log.delete.on.disable", Default: "false", Doc: untiered, values: boolean(nil),
}, {
	Name: "remote.storage.enable", Default: "false",
	Doc: "This must be false, as there is no tiered storage.", values: onlyFalse("there is no tiered storage"),
}, {
	Name: "retention.bytes", BrokerName: "log.retention.bytes", Default: "-1",
	Doc:    "Deletes a partition's oldest segments while this much would remain; -1 for no limit.",
	values: long(math.MinInt64, func(p *parsed, n int64) { p.RetentionBytes = n }),
}, {
	Name: "retention.ms", BrokerName: "log.retention.ms", Default: week,
	Doc:    "Deletes a segment once its newest record is this old; -1 for never.",
	values: long(-1, func(p *parsed, n int64) { p.RetentionMillis = n }),
}, {
	Name: "segment.bytes", BrokerName: "log.segment.bytes", Default: "1073741824",
	Doc:    "A segment's largest size, of at least 1 MiB.",
	values: integer(1<<20, math.MaxInt32, func(p *parsed, n int64) { p.SegmentBytes = n }),
}, {
	Name: "segment.index.bytes", BrokerName: "log.index.size.max.bytes", Default: "10485760",
	Doc: hint, values: integer(4, math.MaxInt32, nil),
}, {
	Name: "segment.jitter.ms", BrokerName: "log.roll.jitter.ms", Default: "0", Doc: hint, values: long(0, nil),
}, {
	Name: "segment.ms", BrokerName: "log.roll.ms", Default: week,
	Doc:    "Starts a new segment when a batch's timestamp is this far past the segment's first.",
	values: long(1, func(p *parsed, n int64) { p.SegmentMillis = n }),
}, {
	Name: "unclean.leader.election.enable", BrokerName: "unclean.leader.election.enable", Default: "false",
	Doc:    "Whether a replica that is out of sync may lead when no other can.",
	values: boolean(func(p *parsed, on bool) { p.UncleanElection = on }),
}}
