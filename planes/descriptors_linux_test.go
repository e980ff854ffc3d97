package planes_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestRunningOutOfDescriptorsPausesAcceptingAndRecovers(t *testing.T) {
	const descriptors = 64
	c := startChild(t, childSettings{Descriptors: descriptors})
	var clients []*wire
	for range 2 * descriptors {
		w := dial(t, c.data)
		w.send(request(echoKey, 1, ""))
		clients = append(clients, w)
	}
	require.Eventually(t, func() bool { return strings.Contains(c.log.String(), "too many open files") }, patience, pollInterval)
	assert.Less(t, c.stats().Connections, descriptors)

	for _, w := range clients { // each close makes room for one from the backlog
		w.reply(1)
		require.NoError(t, w.Close())
	}
	dial(t, c.data).expectServed()
}
