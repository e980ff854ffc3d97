package main

import (
	"io"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func (p *process) get(t *testing.T, path string) (status int, body string) {
	resp, err := http.Get("http://" + p.metrics + path)
	require.NoError(t, err)
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	require.NoError(t, err)
	return resp.StatusCode, string(text)
}

func (p *process) scrape(t *testing.T) string {
	status, body := p.get(t, "/metrics")
	require.Equal(t, http.StatusOK, status)
	return body
}

func TestEndpoints(t *testing.T) {
	broker := start(t, t.TempDir())
	roundTrip(t, broker.data, "t")
	scraped := broker.scrape(t)
	assert.Regexp(t, `sluice_requests_total\{api="Produce",plane="data",result="replied"\} [1-9]`, scraped)
	assert.Contains(t, scraped, `sluice_connections{plane="control"} 0`)
	assert.Contains(t, scraped, "go_goroutines")
	for path, want := range map[string]int{"/healthz": http.StatusOK, "/readyz": http.StatusOK, "/debug/pprof/heap": http.StatusNotFound} {
		status, _ := broker.get(t, path)
		assert.Equal(t, want, status, path)
	}

	status, _ := start(t, t.TempDir(), "--pprof").get(t, "/debug/pprof/heap")
	assert.Equal(t, http.StatusOK, status)
}
