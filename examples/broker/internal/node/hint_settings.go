package node

import (
	"errors"
	"math"
	"strconv"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/planes/settings"
)

// hintSettings are those that Kafka changes at run time, and that tune something which Sluice does not have.
func hintSettings() []settings.Setting {
	const noLimit = "9223372036854775807"
	integer := func(name, fallback string, least int) settings.Setting {
		return settings.Setting{Name: name, Default: fallback, Check: between(least, math.MaxInt32)}
	}
	long := func(name, fallback string) settings.Setting {
		return settings.Setting{Name: name, Default: fallback, Check: between(1, math.MaxInt), Type: kmsg.ConfigTypeLong}
	}
	hints := []settings.Setting{
		integer("background.threads", "10", 1),
		integer("num.recovery.threads.per.data.dir", "2", 1),
		integer("num.replica.fetchers", "1", 1),
		integer("log.cleaner.threads", "1", 0),
		integer("log.cleaner.io.buffer.size", "524288", 0),
		integer("group.coordinator.cached.buffer.max.bytes", "1048588", 524288),
		integer("share.coordinator.cached.buffer.max.bytes", "1048588", 524288),
		integer("group.share.assignment.interval.ms", "1000", 0),
		integer("group.streams.assignment.interval.ms", "1000", 0),
		integer("remote.fetch.max.wait.ms", "500", 1),
		integer("remote.log.manager.copier.thread.pool.size", "10", 1),
		integer("remote.log.manager.expiration.thread.pool.size", "10", 1),
		integer("remote.log.manager.follower.thread.pool.size", "2", 1),
		integer("remote.log.reader.threads", "10", 1),
		long("log.cleaner.dedupe.buffer.size", "134217728"),
		long("remote.list.offsets.request.timeout.ms", "30000"),
		long("remote.log.index.file.cache.total.size.bytes", "1073741824"),
		long("remote.log.manager.copy.max.bytes.per.second", noLimit),
		long("remote.log.manager.fetch.max.bytes.per.second", noLimit),
		{Name: "log.cleaner.io.buffer.load.factor", Default: "0.9", Check: checkNumber, Type: kmsg.ConfigTypeDouble},
		{Name: "errors.deadletterqueue.topic.name.prefix", Default: "dlq."},
		{Name: "errors.deadletterqueue.auto.create.topics.enable", Default: "false", Check: checkBoolean},
		{Name: "follower.fetch.last.tiered.offset.enable", Default: "false", Check: checkBoolean},
		{Name: "transaction.partition.verification.enable", Default: "true", Check: checkBoolean},
	}
	for i := range hints {
		hints[i].Live, hints[i].Dynamic, hints[i].Doc = true, true, "A tuning hint, which is stored and has no effect."
	}
	return hints
}

func checkNumber(value string) error {
	if _, err := strconv.ParseFloat(value, 64); err != nil {
		return errors.New("must be a number")
	}
	return nil
}
