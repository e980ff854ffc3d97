package aside

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTrimKeepsTheNewestThatFit(t *testing.T) {
	root := filepath.Join(t.TempDir(), "aside")
	var entries []string
	for _, bytes := range []int{10, 10, 10, 25} {
		path, err := Path(root, strings.Repeat("t", 249)+"-0")
		require.NoError(t, err)
		require.NoError(t, os.Mkdir(path, 0o755))
		require.NoError(t, os.WriteFile(filepath.Join(path, "0.log"), make([]byte, bytes), 0o644))
		entries = append(entries, path)
	}
	foreign := filepath.Join(root, "notes")
	require.NoError(t, os.WriteFile(foreign, make([]byte, 100), 0o644))
	trim := func(limits Limits, now time.Time) []string {
		deleted, err := Trim(root, limits, now)
		require.NoError(t, err)
		for _, path := range deleted {
			assert.NoDirExists(t, path)
		}
		return deleted
	}

	assert.Empty(t, trim(Limits{Bytes: -1, Age: -1}, time.Now().Add(1000*time.Hour)))
	assert.Equal(t, entries[:1], trim(Limits{Bytes: 45, Age: time.Hour}, time.Now()))
	assert.ElementsMatch(t, entries[1:3], trim(Limits{Bytes: 0, Age: time.Hour}, time.Now()))
	assert.Equal(t, entries[3:], trim(Limits{Bytes: -1, Age: time.Hour}, time.Now().Add(2*time.Hour)))
	assert.FileExists(t, foreign)
}
