package interop

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sluice/sluice/examples/broker/internal/testkit/clustertest"
)

const (
	partitions = 4
	kafkaDir   = "../../../bench/kafka"
)

var (
	tools = os.Getenv("INTEROP_TOOLS")
	full  = os.Getenv("SLUICE_FULL") != ""
)

func TestMain(m *testing.M) {
	if tools == "" {
		log.Fatal("run these tests with run.sh, which installs the clients")
	}
	m.Run()
}

func patience(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), 4*time.Minute)
	t.Cleanup(cancel)
	return ctx
}

func startCluster(t *testing.T, nodes []int32, settings ...string) *clustertest.Cluster {
	return clustertest.Start(t, clusterConfig(nodes, settings...))
}

func clusterConfig(nodes []int32, settings ...string) clustertest.Config {
	return clustertest.Config{
		Voters: nodes, Brokers: nodes, Settings: settings,
		Command: func(flags ...string) *exec.Cmd { return exec.Command(filepath.Join(tools, "broker"), flags...) },
	}
}

// serve starts one of the project's servers, and returns the address in its "listening" line.
func serve(t *testing.T, name string, flags ...string) string {
	addr, _ := serveUntilKilled(t, name, flags...)
	return addr
}

func serveUntilKilled(t *testing.T, name string, flags ...string) (addr string, kill func()) {
	cmd := exec.CommandContext(t.Context(), filepath.Join(tools, name), flags...)
	stderr, err := cmd.StderrPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	kill = func() {
		_ = cmd.Process.Kill() // it may have been killed already
		_ = cmd.Wait()
	}
	t.Cleanup(kill)
	listening := regexp.MustCompile(`msg=listening (?:addr|data)=(\S+)`)
	for lines := bufio.NewScanner(stderr); lines.Scan(); t.Log(lines.Text()) {
		if match := listening.FindStringSubmatch(lines.Text()); match != nil {
			go func() { _, _ = io.Copy(io.Discard, stderr) }()
			return match[1], kill
		}
	}
	require.FailNow(t, "the server did not start", name)
	return "", nil
}

// connect returns a client for the test's own use, which is quick to follow a change of leader.
func connect(t *testing.T, addrs []string, options ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(addrs...), kgo.MetadataMinAge(100*time.Millisecond),
		kgo.AlwaysRetryEOF(), // a server may be killed between accepting a connection and answering it
		kgo.RetryBackoffFn(func(int) time.Duration { return 100 * time.Millisecond }))...)
	require.NoError(t, err)
	t.Cleanup(client.Close)
	return client
}

func admin(t *testing.T, addrs ...string) *kadm.Client { return kadm.NewClient(connect(t, addrs)) }

// A session is a client pointed at one topic.
type session struct {
	client
	t           *testing.T
	addr, topic string
	env         []string
	sent        int
}

func (c client) at(t *testing.T, addr string, env ...string) *session {
	return &session{client: c, t: t, addr: addr, topic: c.name, env: env}
}

type process struct {
	t      *testing.T
	cmd    *exec.Cmd
	input  io.WriteCloser
	lines  chan string
	errors strings.Builder
}

func (s *session) start(command, argument string) *process {
	return launch(patience(s.t), s.t, s.command(s, command, argument), s.env...)
}

func launch(ctx context.Context, t *testing.T, args []string, env ...string) *process {
	p := &process{t: t, cmd: exec.CommandContext(ctx, args[0], args[1:]...), lines: make(chan string, 1<<16)}
	p.cmd.Env = append(append(os.Environ(), "NODE_PATH="+filepath.Join(tools, "node_modules")), env...)
	p.cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} // a command may be a script
	p.cmd.Cancel = func() error { return syscall.Kill(-p.cmd.Process.Pid, syscall.SIGKILL) }
	p.cmd.Stderr = &p.errors
	output, err := p.cmd.StdoutPipe()
	require.NoError(t, err)
	p.input, err = p.cmd.StdinPipe()
	require.NoError(t, err)
	require.NoError(t, p.cmd.Start())
	go func() {
		defer close(p.lines)
		lines := bufio.NewScanner(output)
		lines.Buffer(nil, 1<<20)
		for lines.Scan() {
			p.lines <- lines.Text()
		}
	}()
	return p
}

// wait returns the lines that have not been read yet.
func (p *process) wait() (rest []string, err error) {
	_ = p.input.Close()
	for line := range p.lines {
		rest = append(rest, line)
	}
	return rest, p.cmd.Wait()
}

func (p *process) finish() []string {
	rest, err := p.wait()
	require.NoError(p.t, err, "%v: %s", p.cmd.Args, &p.errors)
	return rest
}

func (p *process) stop() []string {
	require.NoError(p.t, p.cmd.Process.Signal(syscall.SIGTERM))
	return p.finish()
}

func (p *process) next() string {
	line, running := <-p.lines
	if !running {
		p.finish()
		require.FailNow(p.t, "the consumer ended early", "%v: %s", p.cmd.Args, &p.errors)
	}
	return line
}

// startApplication runs one of the Java programs until it is killed or the test ends.
func startApplication(t *testing.T, command []string, args ...string) *process {
	// RocksDB would unpack its library into the temporary directory, and a kill would leave it there.
	p := launch(t.Context(), t, slices.Concat(command, args), "ROCKSDB_SHAREDLIB_DIR="+t.TempDir())
	t.Cleanup(func() {
		p.kill()
		if log := p.errors.String(); t.Failed() {
			t.Logf("the end of the application's log:\n%s", log[max(0, len(log)-32<<10):])
		}
	})
	return p
}

// feed gives a producer new records, and returns them as a consumer will print them.
func (s *session) feed(producer *process, codec string, count int) (records []string) {
	for range count {
		s.sent++
		value := strings.Repeat(fmt.Sprint("value", s.sent), 40) // so that it is worth compressing
		shown := value
		if s.sent%10 == 0 {
			value, shown = "", "NULL"
		}
		_, err := fmt.Fprintf(producer.input, "key%d:%s\n", s.sent, value)
		require.NoError(s.t, err)
		records = append(records, fmt.Sprintf("key%d:%s codec=%s", s.sent, shown, codec))
	}
	return records
}

func (s *session) produce(codec string) []string {
	producer := s.start("produce", codec)
	defer producer.finish()
	return s.feed(producer, codec, 100)
}

// expect reads exactly these records.
func (p *process) expect(records []string) {
	var got []string
	for range records {
		_, record, _ := strings.Cut(p.next(), " ")
		got = append(got, record)
	}
	require.ElementsMatch(p.t, records, got)
}

// expectAtLeast reads until it has seen these records. After a failover some may come twice.
func (p *process) expectAtLeast(records []string) {
	missing := map[string]bool{}
	for _, record := range records {
		missing[record] = true
	}
	for len(missing) > 0 {
		_, record, _ := strings.Cut(p.next(), " ")
		delete(missing, record)
	}
}
