package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sluice/sluice/handlers/logs"
	"github.com/sluice/sluice/handlers/logs/logstest"
	"github.com/sluice/sluice/internal/pgtest"
)

const asServer = "SLUICE_TEST_AS_SERVER"

func TestMain(m *testing.M) {
	if os.Getenv(asServer) != "" {
		main()
		return
	}
	m.Run()
}

func patience(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	t.Cleanup(cancel)
	return ctx
}

func command(t *testing.T, flags ...string) *exec.Cmd {
	cmd := exec.CommandContext(patience(t), os.Args[0], flags...)
	cmd.Env = append(os.Environ(), asServer+"=1", "ADMIN_PASSWORD="+password)
	return cmd
}

type process struct {
	*exec.Cmd
	addr   string
	exited chan struct{}
	log    []byte // what followed its first line, once it has exited
}

func start(t *testing.T, db *pgtest.Server, listen string, flags ...string) *process {
	p := &process{Cmd: command(t, append(flags, "--listen", listen, "--database", db.URL)...), exited: make(chan struct{})}
	stderr, err := p.StderrPipe()
	require.NoError(t, err)
	require.NoError(t, p.Start())
	lines := bufio.NewReader(stderr)
	first, _ := lines.ReadString('\n')
	go func() {
		defer close(p.exited)
		p.log, _ = io.ReadAll(lines)
		_ = p.Wait()
	}()
	t.Cleanup(p.kill)
	match := regexp.MustCompile(`msg=listening addr=(\S+)`).FindStringSubmatch(first)
	require.NotNil(t, match, first)
	p.addr = match[1]
	return p
}

func (p *process) kill() {
	_ = p.Process.Kill()
	<-p.exited
}

func connect(t *testing.T, addr string, options ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(addr), kgo.DefaultProduceTopic("numbers"),
		kgo.AllowAutoTopicCreation(), kgo.MetadataMinAge(50*time.Millisecond),
		kgo.RetryBackoffFn(func(int) time.Duration { return 20 * time.Millisecond }))...)
	require.NoError(t, err)
	t.Cleanup(client.Close)
	return client
}

// read returns the values before the one that says "end".
func read(t *testing.T, addr string) (values []string) {
	client, ctx := connect(t, addr, kgo.ConsumeTopics("numbers")), patience(t)
	require.NoError(t, client.ProduceSync(ctx, kgo.StringRecord("end")).FirstErr())
	for {
		fetches := client.PollFetches(ctx)
		require.NoError(t, fetches.Err())
		for _, record := range fetches.Records() {
			if string(record.Value) == "end" {
				return values
			}
			values = append(values, string(record.Value))
		}
	}
}

func TestTheProgramHasAtMost300Lines(t *testing.T) {
	entries, err := os.ReadDir(".")
	require.NoError(t, err)
	lines := 0
	for _, entry := range entries {
		if name := entry.Name(); strings.HasSuffix(name, ".go") && !strings.HasSuffix(name, "_test.go") {
			source, err := os.ReadFile(name)
			require.NoError(t, err)
			lines += strings.Count(string(source), "\n")
		}
	}
	assert.Positive(t, lines)
	assert.LessOrEqual(t, lines, 300)
}

func TestTheStore(t *testing.T) {
	t.Parallel()
	db := pgtest.Start(t)
	logstest.TestStore(t, func(t *testing.T) logs.Store {
		s, err := openStore(t.Context(), db.URL)
		require.NoError(t, err)
		t.Cleanup(s.pool.Close)
		return s
	})
}

func TestKillsOfEitherProcessLoseDoubleAndReorderNothing(t *testing.T) {
	t.Parallel()
	db := pgtest.Start(t)
	server := start(t, db, "127.0.0.1:0")
	const buffered = 200
	producer, ctx := connect(t, server.addr, kgo.MaxBufferedRecords(buffered), kgo.ProducerLinger(0)), patience(t)

	var finish atomic.Bool
	acknowledged, sent := make(chan struct{}, buffered/2), make(chan []string, 1)
	go func() {
		var values []string
		for !finish.Load() && ctx.Err() == nil {
			value := strconv.Itoa(len(values))
			values = append(values, value)
			producer.Produce(ctx, kgo.StringRecord(value), func(_ *kgo.Record, err error) {
				assert.NoError(t, err)
				select {
				case acknowledged <- struct{}{}:
				default:
				}
			})
		}
		sent <- values
	}()
	awaitProgress := func() {
		for range 2 * buffered { // more than could have been acknowledged before the last kill
			select {
			case <-acknowledged:
			case <-ctx.Done():
				require.FailNow(t, "writes have stopped")
			}
		}
	}
	for round := range 8 {
		awaitProgress()
		if round%2 == 0 {
			server.kill()
			server = start(t, db, server.addr)
		} else {
			db.Kill()
			db.Restart()
		}
	}
	awaitProgress()
	finish.Store(true)
	values := <-sent
	require.NoError(t, producer.Flush(ctx))

	require.NoError(t, server.Process.Signal(syscall.SIGTERM))
	<-server.exited
	require.True(t, server.ProcessState.Success(), "%s", server.log)
	require.Equal(t, values, read(t, start(t, db, server.addr).addr))
}

func TestASecondCopyTakesOverAndTheFirstStops(t *testing.T) {
	t.Parallel()
	db, ctx := pgtest.Start(t), patience(t)
	first := start(t, db, "127.0.0.1:0")
	late := connect(t, first.addr)
	require.NoError(t, late.ProduceSync(ctx, kgo.StringRecord("through the first")).FirstErr())
	require.Error(t, command(t, "--listen", first.addr, "--database", db.URL).Run(), "the port is taken")
	require.NoError(t, late.ProduceSync(ctx, kgo.StringRecord("still the first")).FirstErr())
	second := start(t, db, "127.0.0.1:0")
	require.NoError(t, connect(t, second.addr).ProduceSync(ctx, kgo.StringRecord("through the second")).FirstErr())

	refused := make(chan error, 1)
	late.Produce(ctx, kgo.StringRecord("too late"), func(_ *kgo.Record, err error) { refused <- err })
	<-first.exited
	assert.False(t, first.ProcessState.Success())
	assert.Contains(t, string(first.log), "another process has taken the store")
	late.Close()
	require.Error(t, <-refused)

	second.kill()
	assert.Equal(t, []string{"through the first", "still the first", "through the second"}, read(t, start(t, db, "127.0.0.1:0").addr))
}

// PostgreSQL hears nothing more from an owner that freezes, or whose machine is lost, in the middle of a write.
func TestAnOwnerThatFallsSilentDoesNotBlockTheNext(t *testing.T) {
	t.Parallel()
	db, ctx := pgtest.Start(t), patience(t)
	silent, err := openStore(ctx, db.URL)
	require.NoError(t, err)
	defer silent.pool.Close()
	_, err = silent.Own(ctx)
	require.NoError(t, err)
	write, err := silent.pool.Begin(ctx)
	require.NoError(t, err)
	defer func() { _ = write.Rollback(ctx) }()
	_, err = write.Exec(ctx, `SELECT epoch FROM sluice_owner FOR SHARE`)
	require.NoError(t, err)

	start(t, db, "127.0.0.1:0")
	require.Error(t, write.Commit(ctx))
}

func TestItConforms(t *testing.T) {
	t.Parallel()
	server := start(t, pgtest.Start(t), "127.0.0.1:0")
	conform := exec.CommandContext(t.Context(), "go", "-C", "../..", "run", "./bench", "conform", "--bootstrap-server", server.addr)
	report, err := conform.CombinedOutput()
	require.NoError(t, err, "%s", report)
	lines := strings.Split(strings.TrimSpace(string(report)), "\n")
	t.Log(lines[len(lines)-1])
}

func TestABadDatabaseIsNamedWithoutItsPassword(t *testing.T) {
	t.Parallel()
	db := pgtest.Start(t)
	for url, cause := range map[string]string{
		"postgres://sluice:s3cret%zz@127.0.0.1/x":                                      "--database must be a URL",
		fmt.Sprint(strings.Replace(db.URL, "sluice@", "sluice:s3cret@", 1), "-absent"): "does not exist",
	} {
		output, err := command(t, "--database", url).CombinedOutput()
		require.Error(t, err)
		assert.Contains(t, string(output), cause)
		assert.NotContains(t, string(output), "s3cret")
	}
}
