// Package brokers runs Sluice's example broker or Apache Kafka on loopback, from this repository.
package brokers

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/sasl"

	"github.com/sluice/sluice/bench/internal/target"
)

// Kind names a broker.
type Kind string

// The brokers.
const (
	Sluice Kind = "sluice"
	Kafka  Kind = "kafka"
)

// kafkaSettings remove what would hold Kafka back, or make it disturb another server's turn.
var kafkaSettings = []string{
	"socket.send.buffer.bytes=-1", "socket.receive.buffer.bytes=-1", // tuned by the system, as Sluice's are
	"log.segment.delete.delay.ms=100", "log.initial.task.delay.ms=100", // or deleted topics would reach the disk
	"add.partitions.to.txn.retry.backoff.ms=1", // or a transaction that closely follows another would idle for 20 ms
}

var forOneNode = regexp.MustCompile(`^[0-9]+:`)

// HaveJava reports whether Kafka can be tried.
func HaveJava() bool {
	_, err := exec.LookPath("java")
	return err == nil
}

// Launcher starts clusters, with their files under one directory.
type Launcher struct {
	Login sasl.Mechanism // for clusters whose settings ask for one
	TLS   *tls.Config    // likewise

	dir   string
	root  string // of the repository
	built bool
}

// NewLauncher makes its directory in parent, or else in the system's place for temporary files.
// The caller must call Close, once its clusters have stopped.
func NewLauncher(parent string) (*Launcher, error) {
	dir, err := os.MkdirTemp(parent, "sluice-bench-")
	if err != nil {
		return nil, err
	}
	dir, err = filepath.Abs(dir)
	return &Launcher{dir: dir}, err
}

// Close removes the files.
func (l *Launcher) Close() error { return os.RemoveAll(l.dir) }

// Start returns once every node lists all the others. The caller must call Stop.
// A setting such as 2:name=value is for that node alone. In a value, {data} and {control} are the first node's
// addresses, and {spare} is [Cluster.SpareAddr].
func (l *Launcher) Start(ctx context.Context, kind Kind, nodes int, settings ...string) (*Cluster, error) {
	if err := l.prepare(ctx, kind); err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp(l.dir, string(kind))
	if err != nil {
		return nil, err
	}
	port, err := freePorts(2*nodes + 1)
	if err != nil {
		return nil, err
	}
	c := &Cluster{kind: kind, nodes: nodes, dir: dir, port: port, access: target.Target{TLS: l.TLS, SASL: l.Login}}
	addresses := strings.NewReplacer("{data}", c.addr(0), "{control}", c.addr(1), "{spare}", c.SpareAddr())
	settings = slices.Clone(settings)
	for i, setting := range settings {
		settings[i] = addresses.Replace(setting)
	}
	if kind == Kafka {
		c.commands = [][]string{l.kafkaCommand(c, settings)}
	} else {
		c.commands = l.sluiceCommands(c, settings)
	}
	if _, err := c.launch(ctx); err != nil {
		return nil, errors.Join(err, c.Stop())
	}
	return c, nil
}

func (l *Launcher) script() string { return filepath.Join(l.root, "bench", "kafka", "kafka.sh") }
func (l *Launcher) binary() string { return filepath.Join(l.dir, "broker") }

func (l *Launcher) prepare(ctx context.Context, kind Kind) (err error) {
	if l.root == "" {
		if l.root, err = output(ctx, "go", "list", "-m", "-f", "{{.Dir}}", "github.com/sluice/sluice"); err != nil {
			return fmt.Errorf("the brokers can be started only from within Sluice's repository: %w", err)
		}
	}
	if kind == Kafka {
		_, err = output(ctx, l.script(), "fetch")
	} else if !l.built {
		_, err = output(ctx, "go", "-C", l.root, "build", "-o", l.binary(), "./examples/broker")
		l.built = err == nil
	}
	return err
}

func (l *Launcher) kafkaCommand(c *Cluster, settings []string) []string {
	command := []string{l.script(), "start", c.dir}
	if c.nodes > 1 {
		command = []string{l.script(), "start-cluster", c.dir, strconv.Itoa(c.nodes)}
		replicas := min(c.nodes, 3) // as Sluice has by default
		command = append(command, fmt.Sprint("transaction.state.log.replication.factor=", replicas),
			fmt.Sprint("transaction.state.log.min.isr=", replicas-1))
	}
	return append(append(command, kafkaSettings...), settings...)
}

func (l *Launcher) sluiceCommands(c *Cluster, settings []string) (commands [][]string) {
	var voters []string
	for i := range c.nodes {
		voters = append(voters, fmt.Sprint(i+1, "@", c.addr(2*i+1)))
	}
	for i := range c.nodes {
		id := strconv.Itoa(i + 1)
		command := []string{
			l.binary(), "--node-id", id, "--data-dir", filepath.Join(c.dir, id), "--voters", strings.Join(voters, ","),
			"--metrics-listen", "127.0.0.1:0",
		}
		if !slices.ContainsFunc(settings, func(s string) bool { return strings.HasPrefix(s, id+":listeners=") }) {
			command = append(command, "--listen", c.addr(2*i), "--control-listen", c.addr(2*i+1))
		}
		for _, setting := range settings {
			if own := strings.TrimPrefix(setting, id+":"); !forOneNode.MatchString(own) {
				command = append(command, "--override", own)
			}
		}
		commands = append(commands, command)
	}
	return commands
}

func output(ctx context.Context, name string, args ...string) (string, error) {
	var stderr strings.Builder
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s", cmd, err, strings.TrimSpace(stderr.String()))
	}
	return strings.TrimSpace(string(stdout)), nil
}

// freePorts finds n in a row, below the range that the system hands out. Voters must know each
// other's ports before they start, so port 0 will not do.
func freePorts(n int) (first int, err error) {
	for range 20 {
		first, err = 10_000+rand.IntN(9_000), nil
		for i := 0; i < n && err == nil; i++ {
			var listener net.Listener
			if listener, err = net.Listen("tcp", fmt.Sprint("127.0.0.1:", first+i)); err == nil {
				err = listener.Close()
			}
		}
		if err == nil {
			return first, nil
		}
	}
	return 0, fmt.Errorf("found no free ports: %w", err)
}
