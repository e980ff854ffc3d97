package node

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAPlugInThatTheFirstReleaseIgnoredStopsNoUpgrade(t *testing.T) {
	dir := t.TempDir()
	flags := Flags{DataDir: &dir, Override: []string{selectorName + "=org.example.Mine", assignorsName + "=Mine,range"}}
	_, _, err := loadFrom(&flags)
	require.ErrorContains(t, err, assignorsName)

	require.NoError(t, os.WriteFile(filepath.Join(dir, "sluice.json"), nil, 0o600))
	s, log, err := loadFrom(&flags)
	require.NoError(t, err)
	assert.Regexp(t, assignorsName+".*"+selectorName, log)
	assert.Equal(t, []string{"range"}, consumerLimits(s).Assignors)
}
