package conform

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/bench/internal/target"
	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/handlers/groups"
	"github.com/sluice/sluice/handlers/logs"
	"github.com/sluice/sluice/planes/planestest"
	"github.com/sluice/sluice/protocol/records"
)

func TestAStoreConforms(t *testing.T) {
	// Package logs treats any other type as slow, and reads it off the workers.
	type distant struct{ logs.Memory }
	for name, store := range map[string]logs.Store{"memory": new(logs.Memory), "distant and uncached": new(distant)} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			opts := logs.Options{CacheBytes: 1, Groups: groups.Limits{MinSession: 100 * time.Millisecond}}
			kafka, err := logs.Open(t.Context(), store, opts)
			require.NoError(t, err)
			t.Cleanup(func() { assert.NoError(t, kafka.Close(context.WithoutCancel(t.Context()))) })
			server := target.Target{Addr: planestest.Start(t, handlers.NewMux(kafka.Routes()...)).Bootstrap()}

			report, err := Run(t.Context(), server, everything, unwatched)
			require.NoError(t, err)
			for _, r := range report.With(Failed) {
				t.Errorf("%s: %s", r.Name, r.Why)
			}
			assert.Greater(t, len(report.With(Passed)), 200)
			requireNothingLeft(t, server)
		})
	}
}

func TestAServerThatOnlyTakesRecordsIsJudgedOnThose(t *testing.T) {
	sink := logs.Sink(func(context.Context, string, []records.Record) error { return nil }, logs.SinkOptions{})
	server := target.Target{Addr: planestest.Start(t, handlers.NewMux(sink...)).Bootstrap()}
	report, err := Run(t.Context(), server, Options{Parallel: 8, Timeout: time.Minute}, unwatched)
	require.NoError(t, err)
	for _, r := range report.With(Failed) {
		t.Errorf("%s: %s", r.Name, r.Why)
	}
	var passed []string
	for _, r := range report.With(Passed) {
		passed = append(passed, r.Name)
	}
	assert.Subset(t, passed, []string{
		"Metadata/v0", "Produce/v3", "Produce/v12", "Produce/zstd", "Produce/bad-crc", "Produce/sequence-gap", "wire/pipelined",
	})
	t.Logf("%d cases passed", len(passed))
}
