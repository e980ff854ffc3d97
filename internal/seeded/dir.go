package seeded

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
)

// QuickDir is a temporary directory in memory where it can be, for tests that would otherwise wait for thousands of syncs.
func QuickDir(t testing.TB) string {
	dir, err := os.MkdirTemp("/dev/shm", "sluice") //nolint:usetesting // TempDir cannot be told where
	if err != nil {
		return t.TempDir()
	}
	t.Cleanup(func() { assert.NoError(t, os.RemoveAll(dir)) })
	return dir
}
