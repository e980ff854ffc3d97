package metrics_test

import (
	"context"
	"net"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/planes"
	"github.com/sluice/sluice/planes/metrics"
	"github.com/sluice/sluice/planes/planestest"
)

// gatherAfter serves traffic, shuts down so that every call has been counted, and returns the
// series by name and label values.
func gatherAfter(t *testing.T, traffic func(*planestest.Client)) map[string]*dto.Metric {
	mux := handlers.NewMux(
		handlers.Typed(0, 4, func(_ context.Context, _ *handlers.Call, _ *kmsg.HeartbeatRequest, resp *kmsg.HeartbeatResponse) error {
			resp.ErrorCode = kerr.UnknownMemberID.Code
			return nil
		}),
		handlers.Fallback(func(context.Context, *handlers.Call) error { return nil }),
	)
	listeners := []planes.Listener{{Addr: "127.0.0.1:0"}}
	server, err := planes.Listen(planes.Config{
		Data: planes.Plane{Mux: mux, Listeners: listeners}, Control: &planes.Plane{Mux: mux, Listeners: listeners}, APIStats: true,
	})
	require.NoError(t, err)
	served := make(chan error, 1)
	go func() { served <- server.Serve() }()
	conn, err := net.Dial("tcp", server.Addr("data").String())
	require.NoError(t, err)
	traffic(planestest.NewClient(conn))
	require.NoError(t, conn.Close())
	require.NoError(t, server.Shutdown(t.Context()))
	require.NoError(t, <-served)

	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(metrics.NewCollector(server))
	families, err := registry.Gather()
	require.NoError(t, err)
	series := make(map[string]*dto.Metric)
	for _, family := range families {
		for _, metric := range family.Metric {
			name := family.GetName()
			for _, label := range metric.Label {
				name += " " + label.GetValue()
			}
			series[name] = metric
		}
	}
	return series
}

func TestSeriesFollowTraffic(t *testing.T) {
	series := gatherAfter(t, func(client *planestest.Client) {
		for range 3 {
			_, err := (&kmsg.HeartbeatRequest{Version: 1}).RequestWith(t.Context(), client)
			require.NoError(t, err)
		}
	})
	for name, want := range map[string]float64{
		"sluice_requests_total Heartbeat data replied":   3,
		"sluice_request_versions_total Heartbeat data 1": 3,
		"sluice_reply_errors_total Heartbeat 25 data":    3,
		"sluice_reply_bytes_total Heartbeat data":        3 * 14,
		"sluice_connections_accepted_total data":         1,
		"sluice_connections_accepted_total control":      0,
		"sluice_workers data":                            8,
		"sluice_request_queue_limit control":             20,
	} {
		require.Contains(t, series, name)
		assert.InDelta(t, want, series[name].GetCounter().GetValue()+series[name].GetGauge().GetValue(), 0, name)
	}

	for _, pool := range []string{"processor", "worker"} {
		assert.Positive(t, series["sluice_"+pool+"_idle_seconds_total control"].GetCounter().GetValue(), pool)
	}

	duration := series["sluice_request_duration_seconds Heartbeat data"].GetHistogram()
	assert.EqualValues(t, 3, duration.GetSampleCount())
	assert.EqualValues(t, 3, duration.Bucket[len(duration.Bucket)-1].GetCumulativeCount())
	var stages float64
	for _, stage := range []string{"queue", "local", "delayed", "response_queue", "send"} {
		stages += series["sluice_request_stage_seconds_total Heartbeat data "+stage].GetCounter().GetValue()
	}
	assert.InEpsilon(t, duration.GetSampleSum(), stages, 1e-6)
}

func TestClientsCannotMultiplySeries(t *testing.T) {
	seriesAfter := func(requests int16) int {
		return len(gatherAfter(t, func(client *planestest.Client) {
			for n := range requests {
				_, err := client.Raw(t.Context(), 1000+n, 1000+n, nil)
				require.NoError(t, err)
			}
		}))
	}
	assert.Equal(t, seriesAfter(1), seriesAfter(300))
}
