package topicconfig_test

import (
	"math"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sluice/sluice/handlers/logs/topicconfig"
)

func TestOverridesAreLaidOverDefaults(t *testing.T) {
	config, err := topicconfig.Parse(
		map[string]string{"segment.ms": "5", "message.timestamp.type": "LogAppendTime"},
		topicconfig.Defaults{"segment.ms": "6", "min.insync.replicas": "2"})
	require.NoError(t, err)
	assert.Equal(t, topicconfig.Config{
		MaxMessageBytes: 1_048_588, SegmentBytes: 1 << 30, SegmentMillis: 5, LogAppendTime: true,
		TimestampBeforeMillis: math.MaxInt64, TimestampAfterMillis: 3_600_000, MinISR: 2, FlushMessages: math.MaxInt64,
		Delete: true, RetentionMillis: 604_800_000, RetentionBytes: -1, DeleteRetentionMillis: 86_400_000, MinDirtyRatio: 0.5,
	}, config)
}

func TestBadSettingsAreNamed(t *testing.T) {
	for name, value := range map[string]string{
		"segment.bytes":                           "1024",
		"segment.ms":                              "soon",
		"max.message.bytes":                       strings.Repeat("0", 100),
		"message.timestamp.type":                  "",
		"min.insync.replicas":                     "0",
		"flush.messages":                          "0",
		"unclean.leader.election.enable":          "yes",
		"retention.ms":                            "-2",
		"cleanup.policy":                          "compact,forget",
		"min.cleanable.dirty.ratio":               "NaN",
		"compression.type":                        "gzip",
		"leader.replication.throttled.replicas":   "*,0:1",
		"follower.replication.throttled.replicas": "0:-1",
		"local.retention.ms":                      "1000",
	} {
		_, err := topicconfig.Parse(map[string]string{name: value}, nil)
		require.ErrorIs(t, err, kerr.InvalidConfig)
		assert.ErrorContains(t, err, name)
	}
}

func TestLists(t *testing.T) {
	config, err := topicconfig.Parse(map[string]string{
		"cleanup.policy":                          "compact, delete",
		"leader.replication.throttled.replicas":   "0:1, 2:3,",
		"follower.replication.throttled.replicas": "*",
	}, nil)
	require.NoError(t, err)
	assert.True(t, config.Compact && config.Delete)
	assert.True(t, config.LeaderThrottled.Has(0, 1) && config.LeaderThrottled.Has(2, 3) && config.FollowerThrottled.Has(7, 7))
	assert.False(t, config.LeaderThrottled.Has(0, 3))

	config, err = topicconfig.Parse(nil, topicconfig.Defaults{"cleanup.policy": ""})
	require.NoError(t, err)
	assert.False(t, config.Compact || config.Delete)
}
