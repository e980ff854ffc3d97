package topicconfig_test

import (
	"math"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sluice/sluice/examples/broker/internal/topicconfig"
)

func TestOverridesAreLaidOverDefaults(t *testing.T) {
	config, err := topicconfig.Parse(
		map[string]string{"segment.ms": "5", "message.timestamp.type": "LogAppendTime"},
		topicconfig.Defaults{"segment.ms": "6", "min.insync.replicas": "2"})
	require.NoError(t, err)
	assert.Equal(t, topicconfig.Config{
		MaxMessageBytes: 1_048_588, SegmentBytes: 1 << 30, SegmentMillis: 5, LogAppendTime: true,
		TimestampBeforeMillis: math.MaxInt64, TimestampAfterMillis: 3_600_000, MinISR: 2, FlushMessages: math.MaxInt64,
	}, config)
}

func TestBadSettingsAreNamed(t *testing.T) {
	for name, value := range map[string]string{
		"segment.bytes":                  "1024",
		"segment.ms":                     "soon",
		"max.message.bytes":              strings.Repeat("0", 100),
		"message.timestamp.type":         "",
		"min.insync.replicas":            "0",
		"flush.messages":                 "0",
		"unclean.leader.election.enable": "yes",
		"retention.ms":                   "1000",
	} {
		_, err := topicconfig.Parse(map[string]string{name: value}, nil)
		require.ErrorIs(t, err, kerr.InvalidConfig)
		assert.ErrorContains(t, err, name)
	}
}
