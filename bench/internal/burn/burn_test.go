package burn

import (
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestWorkCostsTheCPUTimeAskedFor(t *testing.T) {
	const want = 20 * time.Millisecond
	work, err := Calibrate(want)
	require.NoError(t, err)

	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	before, err := threadTime()
	require.NoError(t, err)
	work.Do()
	after, err := threadTime()
	require.NoError(t, err)

	// Wide enough for any change of clock speed: this catches a wrong unit or
	// a loop that was optimised away.
	require.Greater(t, after-before, want/10)
	require.Less(t, after-before, want*10)
}

func TestNoTimeIsNoWork(t *testing.T) {
	work, err := Calibrate(0)
	require.NoError(t, err)
	require.Zero(t, work)
}
