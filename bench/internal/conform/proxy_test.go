//go:build kafka

package conform

import (
	"bufio"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/sluice/sluice/bench/internal/brokers"
	"github.com/sluice/sluice/bench/internal/target"
	"github.com/sluice/sluice/internal/testcert"
)

// Both legs are SASL_SSL. Kafka's logins are short, so that the proxy has to renew them as it goes.
func TestKafkaConformsThroughTheProxy(t *testing.T) {
	t.Setenv("HEAP", "512m")
	ca := testcert.NewCA(t)
	keystore := ca.Server(t).Keystore
	launcher, err := brokers.NewLauncher(t.TempDir())
	require.NoError(t, err)
	launcher.TLS, launcher.Login = ca.ClientConfig(), plain.Auth{User: "proxy", Pass: "inner"}.AsMechanism()
	cluster, err := launcher.Start(t.Context(), brokers.Kafka, 2,
		"listener.security.protocol.map=PLAINTEXT:SASL_SSL,CONTROLLER:PLAINTEXT", "inter.broker.listener.name=PLAINTEXT",
		"ssl.keystore.type=PEM", "ssl.keystore.location="+keystore,
		"ssl.truststore.type=PEM", "ssl.truststore.location="+ca.CertFile,
		"sasl.enabled.mechanisms=PLAIN", "sasl.mechanism.inter.broker.protocol=PLAIN", "connections.max.reauth.ms=15000",
		"listener.name.plaintext.plain.sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required "+
			`username="proxy" password="inner" user_proxy="inner";`,
		"group.initial.rebalance.delay.ms=0", "group.min.session.timeout.ms=100", "offsets.topic.num.partitions=4")
	require.NoError(t, err)
	defer func() { require.NoError(t, cluster.Stop()) }()

	users := filepath.Join(t.TempDir(), "users")
	require.NoError(t, os.WriteFile(users, []byte("alice=outer\n"), 0o600))
	t.Setenv("SASL_PASSWORD", "inner")
	proxy := target.Target{TLS: ca.ClientConfig(), SASL: scram.Auth{User: "alice", Pass: "outer"}.AsSha256Mechanism()}
	proxy.Addr = startProxy(t, "--upstream", cluster.Addr(), "--upstream-tls-ca", ca.CertFile,
		"--upstream-sasl-mechanism", "PLAIN", "--upstream-sasl-user", "proxy",
		"--override", "security.protocol=SASL_SSL", "--override", "ssl.keystore.location="+keystore,
		"--override", "sasl.enabled.mechanisms=SCRAM-SHA-256", "--override", "sasl.users.file="+users,
		"--override", "connections.max.reauth.ms=3600000")

	report, err := Run(t.Context(), proxy, everything, unwatched)
	require.NoError(t, err)
	for _, r := range report.With(Failed) {
		t.Errorf("%s: %s", r.Name, r.Why)
	}
	for _, r := range report.With(Skipped) {
		t.Logf("skipped %s: %s", r.Name, r.Why)
	}
	t.Logf("%d of %d cases passed", len(report.With(Passed)), len(report.Results))
	assert.Greater(t, len(report.With(Passed)), 250)
	requireNothingLeft(t, proxy)

	greeting := apiVersionsRequest()
	greeting.Version = 4
	versions, err := proxy.Ask(t.Context(), proxy.Addr, greeting)
	require.NoError(t, err)
	assert.NotEmpty(t, versions.(*kmsg.ApiVersionsResponse).FinalizedFeatures)
}

// startProxy builds examples/proxy, and runs it until the test ends.
func startProxy(t *testing.T, args ...string) (addr string) {
	binary := filepath.Join(t.TempDir(), "proxy")
	output, err := exec.Command("go", "build", "-buildvcs=false", "-o", binary, "../../../examples/proxy").CombinedOutput()
	require.NoError(t, err, "%s", output)
	cmd := exec.CommandContext(t.Context(), binary, append(args, "--listen", "127.0.0.1:0")...)
	log, err := cmd.StderrPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())

	listening := make(chan string, 1)
	go func() {
		defer close(listening)
		announcement := regexp.MustCompile(`msg=listening addr=(\S+)`)
		for lines := bufio.NewScanner(log); lines.Scan(); {
			t.Log(lines.Text())
			if match := announcement.FindStringSubmatch(lines.Text()); match != nil {
				listening <- match[1]
			}
		}
	}()
	t.Cleanup(func() {
		<-listening // closed when the log ends
		_ = cmd.Wait()
	})
	addr, started := <-listening
	require.True(t, started, "the proxy did not start")
	return addr
}
