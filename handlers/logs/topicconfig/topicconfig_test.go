package topicconfig_test

import (
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers/logs/topicconfig"
	"github.com/sluice/sluice/protocol/records"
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
		MaxInflatedRecordBytes: 2_147_483_639, FlushMillis: math.MaxInt64, MaxCompactionLagMillis: math.MaxInt64,
	}, config)
}

func TestBadSettingsAreNamed(t *testing.T) {
	for name, value := range map[string]string{
		"segment.bytes":                           "1024",
		"segment.ms":                              "soon",
		"max.message.bytes":                       "2147483648",
		"message.timestamp.type":                  "",
		"min.insync.replicas":                     "0",
		"flush.messages":                          "0",
		"unclean.leader.election.enable":          "yes",
		"retention.ms":                            "-2",
		"cleanup.policy":                          "compact,forget",
		"min.cleanable.dirty.ratio":               "NaN",
		"compression.type":                        "GZIP",
		"compression.gzip.level":                  "0",
		"remote.storage.enable":                   "TRUE",
		"leader.replication.throttled.replicas":   "*,0:1",
		"follower.replication.throttled.replicas": "0:-1",
		"retention.hours":                         "1000",
	} {
		_, err := topicconfig.Parse(map[string]string{name: value}, nil)
		require.ErrorIs(t, err, kerr.InvalidConfig)
		require.ErrorContains(t, err, name)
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

func TestTheDefinitionsAreInOrderAndTakeTheirDefaults(t *testing.T) {
	all := topicconfig.Definitions()
	assert.Len(t, all, 37)
	assert.True(t, slices.IsSortedFunc(all, func(a, b topicconfig.Definition) int { return strings.Compare(a.Name, b.Name) }))
	for _, d := range all {
		require.NoError(t, topicconfig.Validate(map[string]string{d.Name: d.Default}, nil))
		assert.Equal(t, d.Default, topicconfig.Canonical(d.Type(), d.Default))
	}
}

func TestValuesAreReadAsKafkaReadsThem(t *testing.T) {
	for _, c := range []struct{ name, value, canonical string }{
		{"unclean.leader.election.enable", " False ", "false"},
		{"preallocate", "TRUE", "true"},
		{"retention.ms", " +0070", "70"},
		{"compression.type", " gzip\t", "gzip"},
		{"message.timestamp.type", "LogAppendTime ", "LogAppendTime"},
		{"cleanup.policy", "compact , delete", "compact,delete"},
		{"min.cleanable.dirty.ratio", ".25f", "0.25"},
		{"min.cleanable.dirty.ratio", "1", "1.0"},
		{"min.cleanable.dirty.ratio", "0.0001", "1.0E-4"},
	} {
		d, _ := topicconfig.Lookup(c.name)
		assert.Equal(t, c.canonical, topicconfig.Canonical(d.Type(), c.value))
		spelled, err := topicconfig.Parse(map[string]string{c.name: c.value}, nil)
		require.NoError(t, err)
		plain, err := topicconfig.Parse(map[string]string{c.name: c.canonical}, nil)
		require.NoError(t, err)
		assert.Equal(t, plain, spelled)
	}
}

func TestACodecGetsItsOwnLevel(t *testing.T) {
	config, err := topicconfig.Parse(map[string]string{"compression.gzip.level": "2", "compression.zstd.level": "9"},
		topicconfig.Defaults{"compression.type": "gzip"})
	require.NoError(t, err)
	assert.Equal(t, &records.Compression{Codec: records.Gzip, Level: 2}, config.Compression)
}

func TestLagsThatDisagreeAreRefusedButStillRun(t *testing.T) {
	overrides, defaults := map[string]string{"min.compaction.lag.ms": "6"}, topicconfig.Defaults{"max.compaction.lag.ms": "5"}
	require.ErrorIs(t, topicconfig.Validate(overrides, defaults), kerr.InvalidConfig)
	_, err := topicconfig.Parse(overrides, defaults)
	require.NoError(t, err)
}

func TestAListKeepsEachItemOnce(t *testing.T) {
	require.Equal(t, "delete,compact", topicconfig.Canonical(kmsg.ConfigTypeList, "delete, compact,delete"))
}
