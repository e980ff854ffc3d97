package main

import (
	"bufio"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/internal/proxytest"
)

// asProxy turns the test binary into the proxy, so that tests have a real process to signal.
const asProxy = "SLUICE_TEST_AS_PROXY"

func TestMain(m *testing.M) {
	if os.Getenv(asProxy) == "" {
		m.Run()
		return
	}
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		os.Exit(1) // the test process has died
	}()
	main()
}

type process struct {
	*exec.Cmd
	t   *testing.T
	log chan string
}

// spawn starts a program that is killed when the test ends.
func spawn(t *testing.T, path string, args ...string) *process {
	p := &process{Cmd: exec.CommandContext(t.Context(), path, args...), t: t, log: make(chan string, 1000)}
	p.Env = append(os.Environ(), asProxy+"=1")
	_, err := p.StdinPipe()
	require.NoError(t, err)
	stderr, err := p.StderrPipe()
	require.NoError(t, err)
	require.NoError(t, p.Start())
	go func() {
		defer close(p.log)
		for lines := bufio.NewScanner(stderr); lines.Scan(); {
			p.log <- lines.Text()
		}
	}()
	t.Cleanup(func() { _ = p.exit() })
	return p
}

// await returns the last group of the next log line that matches.
func (p *process) await(pattern string) string {
	for ctx := proxytest.Patience(p.t); ; {
		select {
		case line, open := <-p.log:
			require.True(p.t, open, "the process ended without logging %q", pattern)
			p.t.Log(line)
			if match := regexp.MustCompile(pattern).FindStringSubmatch(line); match != nil {
				return match[len(match)-1]
			}
		case <-ctx.Done():
			require.FailNow(p.t, "nothing logged matches "+pattern)
		}
	}
}

func (p *process) exit() error {
	for line := range p.log {
		p.t.Log(line)
	}
	return p.Wait()
}

func spawnProxy(t *testing.T, upstreamAddr string, flags ...string) (p *process, addr string) {
	self, err := os.Executable()
	require.NoError(t, err)
	p = spawn(t, self, append([]string{"--listen", "127.0.0.1:0", "--upstream", upstreamAddr}, flags...)...)
	return p, p.await(`msg=listening addr=(\S+)`)
}

// spawnBroker builds and starts examples/broker, and returns its address.
func spawnBroker(t *testing.T) string {
	binary := filepath.Join(t.TempDir(), "broker")
	output, err := exec.CommandContext(t.Context(), "go", "build", "-buildvcs=false", "-o", binary, "../broker").CombinedOutput()
	require.NoError(t, err, "%s", output)
	const anyPort = "127.0.0.1:0"
	broker := spawn(t, binary, "--data-dir", t.TempDir(), "--listen", anyPort, "--control-listen", anyPort, "--metrics-listen", anyPort)
	return broker.await(`msg=listening .*\bdata=(\S+)`)
}

func TestSIGTERMFinishesWhatIsUnderWay(t *testing.T) {
	broker := proxytest.StartScripted(t)
	p, addr := spawnProxy(t, broker.Addr)
	producer, consumer := proxytest.Dial(t, addr), proxytest.Dial(t, addr)
	proxytest.Send(t, producer, proxytest.Write(-1, "t", 0, 10), 1)
	link := broker.Accept(t)
	proxytest.Send(t, consumer, &kmsg.FetchRequest{Version: 4, MaxWaitMillis: 600_000}, 2)
	polling := broker.Accept(t)

	require.NoError(t, p.Process.Signal(syscall.SIGTERM))
	assert.EqualValues(t, 2, proxytest.Receive(t, consumer, &kmsg.FetchResponse{Version: 4}), "the long poll is cut short")
	link.Reply(t, link.Next(t), new(kmsg.ProduceResponse))
	assert.EqualValues(t, 1, proxytest.Receive(t, producer, &kmsg.ProduceResponse{Version: 8}))
	for _, conn := range []io.Closer{producer, consumer} {
		require.NoError(t, conn.Close())
	}
	proxytest.RequireClosed(t, link)
	require.NoError(t, link.Close())
	proxytest.RequireClosed(t, polling) // which the proxy does not wait for
	assert.NoError(t, p.exit())
}

func TestSIGHUPReloadsThePolicy(t *testing.T) {
	cluster := proxytest.StartCluster(t, kfake.NumBrokers(2), kfake.SeedTopics(1, ours, theirs))
	rules := writeFile(t, "ANONYMOUS: [ours.]")
	p, addr := spawnProxy(t, cluster.ListenAddrs()[0], "--policy", rules)
	reload := func(text, outcome string) {
		require.NoError(t, os.WriteFile(rules, []byte(text), 0o600))
		require.NoError(t, p.Process.Signal(syscall.SIGHUP))
		p.await(outcome)
	}
	reload("not a policy", "the reload failed")
	assert.Equal(t, []string{ours}, listed(t, addr, 1))
	reload("ANONYMOUS: [theirs.]", "msg=reloaded")
	assert.Equal(t, []string{theirs}, listed(t, addr, 1))
	proxytest.ProduceValues(t, proxytest.Connect(t, addr), theirs, 1) // the brokers' listeners have survived
}

func TestBadOptionsAreNamed(t *testing.T) {
	const seed = "--upstream 127.0.0.1:1 "
	for args, want := range map[string]string{
		"":                                     "--upstream",
		"--upstream=":                          "needs 1 to 16",
		seed + "--policy=":                     "--policy",
		"--upstream kafka":                     `"kafka" is not host:port`,
		"--upstream 127.0.0.1:0":               "a port other than 0",
		seed + "--listen 9092":                 "--listen",
		seed + "--listen 127.0.0.1:1":          "forward to itself",
		seed + "--upstream-sasl-user u":        "needs --upstream-sasl-user and --upstream-sasl-mechanism",
		seed + "--upstream-tls-ca missing.pem": "--upstream-tls-ca: open missing.pem",
		seed + "--listen 127.0.0.1:0 --metrics-listen 9090":                                                                             "--metrics-listen",
		seed + "--override listeners=A://127.0.0.1:2,B://127.0.0.1:3 --override listener.security.protocol.map=A:PLAINTEXT,B:PLAINTEXT": "takes one",
		seed + "--policy missing.yaml":            "--policy: open missing.yaml",
		seed + "--override num.io.threads=many":   "num.io.threads",
		seed + "--override security.protocol=SSL": "ssl.keystore.location",
	} {
		_, err := configure(t, strings.Fields(args)...)
		assert.ErrorContains(t, err, want, args)
	}
}
