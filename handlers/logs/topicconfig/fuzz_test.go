package topicconfig_test

import (
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sluice/sluice/handlers/logs/topicconfig"
)

// A value is refused with Kafka's code, or means the same in the spelling that is stored and shown.
func FuzzSetting(f *testing.F) {
	for _, d := range topicconfig.Definitions() {
		f.Add(d.Name, d.Default)
	}
	f.Add("retention.ms", " +05\r\n")
	f.Add("cleanup.policy", "compact, delete,compact")
	f.Add("leader.replication.throttled.replicas", "0:1, 2:99999999999")
	f.Add("min.cleanable.dirty.ratio", "NaN")
	f.Fuzz(func(t *testing.T, name, value string) {
		config, err := topicconfig.Parse(map[string]string{name: value}, nil)
		if err != nil {
			require.ErrorIs(t, err, kerr.InvalidConfig)
			return
		}
		definition, _ := topicconfig.Lookup(name)
		again, err := topicconfig.Parse(map[string]string{name: topicconfig.Canonical(definition.Type(), value)}, nil)
		require.NoError(t, err)
		require.Equal(t, config, again)
	})
}
