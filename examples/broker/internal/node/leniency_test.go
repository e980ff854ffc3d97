package node

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAValueThatTheFirstReleaseIgnoredStopsOnlyANewDirectory(t *testing.T) {
	fresh, used := t.TempDir(), t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(used, "sluice.json"), nil, 0o600))
	for _, c := range []struct{ name, value, fallback string }{
		{txnSegmentName, "1", "104857600"},
		{producerExpiryName, "", "86400000"},
		{"log.index.size.max.bytes", "lots", "10485760"},
		{"group.consumer.session.timeout.ms", "30000", "45000"}, // which is wrong only beside its bound
	} {
		override := []string{c.name + "=" + c.value}
		_, _, err := loadFrom(&Flags{DataDir: &fresh, Override: override})
		require.ErrorContains(t, err, c.name)

		s, log, err := loadFrom(&Flags{DataDir: &used, Override: override})
		require.NoError(t, err)
		assert.Contains(t, log, c.name)
		assert.Equal(t, c.fallback, s.Get(c.name))
		_, _, err = s.Reload()
		require.NoError(t, err)
	}
	for _, name := range []string{authorizerName, superUsersName, maxLevelName, "log.retention.ms"} {
		_, _, err := loadFrom(&Flags{DataDir: &used, Override: []string{name + "=other"}})
		require.ErrorContains(t, err, name)
	}
}

func TestTheFirstReleasesSettingsAllRemain(t *testing.T) {
	options := new(Flags).settings()
	for _, name := range firstReleaseNames {
		assert.True(t, options.Knows(name), name)
	}
}
