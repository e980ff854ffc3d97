package planestest_test

import (
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/planes/planestest"
)

func TestStartServesAMux(t *testing.T) {
	mux := handlers.NewMux()
	srv := planestest.Start(t, mux)
	resp, err := kmsg.NewPtrApiVersionsRequest().RequestWith(t.Context(), srv)
	require.NoError(t, err)
	require.NotEmpty(t, resp.ApiKeys)
}
