package tuning

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sluice/sluice/examples/broker/internal/cluster/metadata"
	"github.com/sluice/sluice/examples/broker/internal/reject"
	"github.com/sluice/sluice/handlers/logs/topicconfig"
)

// The first release takes any valid value for some topic settings, and only the default for others. It
// stops writes to a topic that has anything else.
var (
	firstReleaseAnyValue = []string{
		"cleanup.policy", "delete.retention.ms", "flush.messages", "follower.replication.throttled.replicas",
		"leader.replication.throttled.replicas", "max.message.bytes", "message.timestamp.after.max.ms",
		"message.timestamp.before.max.ms", "message.timestamp.type", "min.cleanable.dirty.ratio", "min.compaction.lag.ms",
		"min.insync.replicas", "retention.bytes", "retention.ms", "segment.bytes", "segment.ms",
		"unclean.leader.election.enable",
	}
	firstReleaseDefaultOnly = []string{
		"compression.type", "flush.ms", "index.interval.bytes", "max.compaction.lag.ms", "preallocate",
		"remote.storage.enable", "segment.jitter.ms",
	}
)

// AdmitTopicSetting refuses a valid value, in its canonical spelling, that some node of the cluster might
// not understand. It is for before a change is proposed: every node must apply the same command alike.
func AdmitTopicSetting(image *metadata.Image, name, value string) error {
	switch {
	case image.Level() >= metadata.SecondLevel, slices.Contains(firstReleaseAnyValue, name):
		return nil
	case slices.Contains(firstReleaseDefaultOnly, name) && value == (topicconfig.Defaults{}).Get(name):
		return nil
	}
	return errNeedsLevel(kerr.InvalidConfig, name)
}

func errNeedsLevel(code *kerr.Error, name string) error {
	return reject.With(code, "setting %s needs feature level %d, which the cluster reaches once every node is upgraded",
		name, metadata.SecondLevel)
}
