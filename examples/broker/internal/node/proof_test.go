package node

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/planes/planestest"
)

// While ssl.client.auth is turned on a node at a time, the others still know this node only by its proof.
func TestANodeThatAsksForCertificatesStillGivesItsProof(t *testing.T) {
	t.Parallel()
	shown := make(chan string, 1)
	mux := handlers.NewMux()
	mux.Use(func(next handlers.Handler) handlers.Handler {
		return func(ctx context.Context, c *handlers.Call) error {
			c.Request().(*kmsg.ApiVersionsRequest).UnknownTags.Each(func(_ uint32, value []byte) { shown <- string(value) })
			return next(ctx, c)
		}
	})
	k := link{authenticates: true, proofFor: func(string) string { return "incarnation" }}
	conn, err := k.Dial(t.Context(), planestest.Start(t, mux).Bootstrap())
	require.NoError(t, err)
	defer conn.Close()
	require.Len(t, shown, 1)
	require.Equal(t, "incarnation", <-shown)
}
