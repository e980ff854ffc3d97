package node

import (
	"log/slog"
	"slices"
	"strings"

	"github.com/sluice/sluice/planes/settings"
)

// firstReleaseNames are the broker's settings that the first release read. It ignored all the others, whatever
// their values, so a file that has been in use may have any.
var firstReleaseNames = strings.Fields(`
	allow.unauthenticated.control.listener auto.balance.concurrent.copies auto.balance.costs auto.balance.drain
	auto.balance.enable auto.balance.interval.seconds auto.create.topics.enable auto.leader.rebalance.enable
	broker.heartbeat.interval.ms broker.rack broker.session.timeout.ms compression.type controlled.shutdown.enable
	controller.quorum.election.timeout.ms controller.quorum.voters default.replication.factor
	group.coordinator.max.bytes group.initial.rebalance.delay.ms group.max.session.timeout.ms group.max.size
	group.min.session.timeout.ms leader.imbalance.check.interval.seconds log.cleaner.backoff.ms
	log.cleaner.delete.retention.ms log.cleaner.min.cleanable.ratio log.cleaner.min.compaction.lag.ms
	log.cleanup.policy log.dirs log.flush.interval.messages log.max.open.segments log.message.timestamp.after.max.ms
	log.message.timestamp.before.max.ms log.message.timestamp.type log.retention.bytes
	log.retention.check.interval.ms log.retention.hours log.retention.minutes log.retention.ms log.roll.hours
	log.roll.ms log.segment.bytes message.max.bytes metadata.snapshot.entries min.insync.replicas node.id
	node.principals node.sasl.mechanism node.sasl.password node.sasl.username num.partitions
	offset.metadata.max.bytes offsets.commit.timeout.ms offsets.retention.check.interval.ms offsets.retention.minutes
	offsets.topic.num.partitions offsets.topic.replication.factor offsets.topic.segment.bytes process.roles
	replica.fetch.wait.max.ms replica.lag.time.max.ms replica.placement unclean.leader.election.enable`)

// protections stop the start all the same, as their defaults would allow what the operator meant to forbid.
var protections = []string{authorizerName, superUsersName, allowIfNoACLName, maxLevelName}

// lenient lets bad values of the settings that the first release ignored give way to their defaults.
func lenient(own []settings.Setting) []settings.Setting {
	for i, s := range own {
		own[i].Lenient = !slices.Contains(firstReleaseNames, s.Name) && !slices.Contains(protections, s.Name)
	}
	return own
}

// loadLeniently is strict only for a new directory, since an upgrade must not stop a node.
func (f *Flags) loadLeniently(logger *slog.Logger) (*settings.Settings, error) {
	f.lenient = true
	s, err := settings.Load(f.settings())
	if err != nil {
		return nil, err
	}
	if f.lenient = hasDirectory(s); !f.lenient {
		return settings.Load(f.settings())
	}
	conflict := checkConsumerGroups(s)
	if conflict == nil {
		return s, nil
	}
	logger.Warn("the defaults are used for consumer groups' intervals and their bounds", "error", conflict)
	for _, setting := range consumerSpanSettings() {
		f.Override = append(f.Override, setting.Name+"="+setting.Default)
	}
	return settings.Load(f.settings())
}
