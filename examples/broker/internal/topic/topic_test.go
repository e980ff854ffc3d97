package topic_test

import (
	"math"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"pgregory.net/rapid"

	"github.com/sluice/sluice/examples/broker/internal/seeded"
	"github.com/sluice/sluice/examples/broker/internal/topic"
)

func TestMain(m *testing.M) { seeded.Main(m) }

func TestNames(t *testing.T) {
	for _, name := range []string{"a", "A.b_c-9", "...", "-1", strings.Repeat("x", 249)} {
		require.NoError(t, topic.ValidateName(name))
	}
	for _, name := range []string{"", ".", "..", "../x", "/x", `a\b`, "a b", "a\n", "a\x00", "é", "\xff", strings.Repeat("x", 250)} {
		err := topic.ValidateName(name)
		require.ErrorIs(t, err, kerr.InvalidTopicException, "%q", name)
		assert.NotContains(t, err.Error(), "\n")
	}
}

func TestAValidNameStaysInItsDirectory(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		name := rapid.StringOfN(rapid.RuneFrom([]rune("./\\a-")), 0, 4, -1).Draw(t, "name")
		if topic.ValidateName(name) == nil {
			require.Equal(t, "/data", filepath.Dir(filepath.Join("/data", name)))
		}
	})
}

func TestOverridesAreLaidOverDefaults(t *testing.T) {
	config, err := topic.Spec{Name: "t", Partitions: 1, Overrides: map[string]string{
		"segment.ms": "5", "message.timestamp.type": "LogAppendTime",
	}}.Validate(nil)
	require.NoError(t, err)
	assert.Equal(t, topic.Config{
		MaxMessageBytes: 1_048_588, SegmentBytes: 1 << 30, SegmentMillis: 5, LogAppendTime: true,
		TimestampBeforeMillis: math.MaxInt64, TimestampAfterMillis: 3_600_000,
	}, config)
}

func TestBadSettingsAreNamed(t *testing.T) {
	for name, value := range map[string]string{
		"segment.bytes":          "1024",
		"segment.ms":             "soon",
		"max.message.bytes":      strings.Repeat("0", 100),
		"message.timestamp.type": "",
		"retention.ms":           "1000",
	} {
		_, err := topic.Spec{Name: "t", Partitions: 1, Overrides: map[string]string{name: value}}.Validate(nil)
		require.ErrorIs(t, err, kerr.InvalidConfig)
		assert.ErrorContains(t, err, name)
	}
}
