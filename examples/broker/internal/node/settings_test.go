package node

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/handlers/logs/topicconfig"
	"github.com/sluice/sluice/planes/settings"
)

func TestTheFinestUnitOfAPeriodWins(t *testing.T) {
	for overrides, want := range map[string]topicconfig.Defaults{
		"log.retention.hours=168":                                  {},
		"log.retention.hours=-1 log.roll.hours=1":                  {"retention.ms": "-1", "segment.ms": "3600000"},
		"log.retention.hours=1 log.retention.minutes=2":            {"retention.ms": "120000"},
		"log.retention.minutes=2 log.retention.ms=3 log.roll.ms=4": {"retention.ms": "3", "segment.ms": "4"},
	} {
		loaded, err := settings.Load(settings.Options{Overrides: strings.Fields(overrides), Own: ownSettings(), Listen: settings.Address{Default: ":0"}})
		require.NoError(t, err)
		assert.Equal(t, want, topicDefaults(loaded), overrides)
	}
}

func TestDocsListTheBrokersSettings(t *testing.T) {
	pages, err := filepath.Glob("../../../../docs/*.md")
	require.NoError(t, err)
	var docs []byte
	for _, page := range pages {
		text, err := os.ReadFile(page)
		require.NoError(t, err)
		docs = append(docs, text...)
	}
	var missing []string
	for _, own := range ownSettings() {
		if !strings.Contains(string(docs), "`"+own.Name+"`") {
			missing = append(missing, own.Name)
		}
	}
	assert.Empty(t, missing)
}
