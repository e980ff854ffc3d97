package procs_test

import (
	"os"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/planes/procs"
)

func TestSetAddsHeadroomUnlessTheEnvironmentDecides(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))

	t.Setenv("GOMAXPROCS", "1")
	n, err := procs.Set()
	require.NoError(t, err)
	assert.Equal(t, 1, n)

	require.NoError(t, os.Unsetenv("GOMAXPROCS"))
	n, err = procs.Set()
	require.NoError(t, err)
	assert.GreaterOrEqual(t, n, 1+4)
	assert.Equal(t, n, runtime.GOMAXPROCS(0))
}
