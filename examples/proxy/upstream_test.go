package main

import (
	"io"
	"net/http"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sluice/sluice/internal/proxytest"
	"github.com/sluice/sluice/internal/testcert"
)

func (p *runningProxy) get(t *testing.T, path string) (status int, body string) {
	resp, err := http.Get("http://" + p.metrics.Addr().String() + path)
	require.NoError(t, err)
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	require.NoError(t, err)
	return resp.StatusCode, string(text)
}

func TestASecuredUpstreamIsReachedOnceThePasswordIsRight(t *testing.T) {
	ca := testcert.NewCA(t)
	cluster := proxytest.StartCluster(t, kfake.NumBrokers(2), kfake.SeedTopics(4, "t"),
		kfake.TLS(ca.ServerConfig(t)), kfake.EnableSASL(), kfake.Superuser("SCRAM-SHA-512", "proxy", "right"))
	password := writeFile(t, "wrong\n")
	p := startProxy(t, cluster.ListenAddrs()[0], "--metrics-listen", "127.0.0.1:0", "--upstream-tls-ca", ca.CertFile,
		"--upstream-sasl-mechanism", "SCRAM-SHA-512", "--upstream-sasl-user", "proxy", "--upstream-sasl-password-file", password)
	assert.False(t, proxytest.Answers(t, p.addr))
	status, _ := p.get(t, "/readyz")
	assert.Equal(t, http.StatusServiceUnavailable, status)
	status, _ = p.get(t, "/healthz")
	assert.Equal(t, http.StatusOK, status)

	require.NoError(t, os.WriteFile(password, []byte("right\r\n"), 0o600))
	require.NoError(t, p.reload())
	proxytest.Eventually(t, func() bool { return proxytest.Answers(t, p.addr) })
	written := proxytest.ProduceValues(t, proxytest.Connect(t, p.addr), "t", 100)
	read := proxytest.ConsumeValues(t, proxytest.Connect(t, p.addr, kgo.ConsumeTopics("t")), len(written))
	assert.ElementsMatch(t, written, read)

	status, _ = p.get(t, "/readyz")
	assert.Equal(t, http.StatusOK, status)
	_, page := p.get(t, "/metrics")
	assert.Regexp(t, `(?m)^sluice_upstream_connections [1-9]`, page)
	assert.Regexp(t, `(?m)^sluice_upstream_failures_total 0`, page)
	assert.Regexp(t, `(?m)^sluice_\w+\{api="Produce".* [1-9]`, page)
}
