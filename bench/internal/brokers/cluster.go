package brokers

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/bench/internal/target"
)

const (
	startTimeout = 3 * time.Minute
	stopTimeout  = time.Minute
)

// Cluster is one or more running nodes.
type Cluster struct {
	kind      Kind
	nodes     int
	dir       string
	port      int // the first of a data port and a control port for each node
	access    target.Target
	commands  [][]string
	processes []*process
}

// process leads a process group, which holds any children that it has.
type process struct {
	pid    int
	exited chan struct{}
}

// Addr is the first node's data listener.
func (c *Cluster) Addr() string { return c.addr(0) }

// SpareAddr is free for another listener.
func (c *Cluster) SpareAddr() string { return c.addr(2 * c.nodes) }

func (c *Cluster) addr(offset int) string { return fmt.Sprint("127.0.0.1:", c.port+offset) }
func (c *Cluster) logPath() string        { return filepath.Join(c.dir, "output.log") }

// launch returns the time until every node has answered a Metadata request with all the nodes.
func (c *Cluster) launch(ctx context.Context) (time.Duration, error) {
	log, err := os.Create(c.logPath())
	if err != nil {
		return 0, err
	}
	defer log.Close()
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()

	start := time.Now()
	for _, command := range c.commands {
		cmd := exec.Command(command[0], command[1:]...)
		cmd.Env = append(os.Environ(), fmt.Sprint("PORT=", c.port))
		cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = log, log, ownGroup()
		if err := cmd.Start(); err != nil {
			return 0, err
		}
		p := &process{pid: cmd.Process.Pid, exited: make(chan struct{})}
		c.processes = append(c.processes, p)
		go func() {
			_ = cmd.Wait() // its log says more than its status
			close(p.exited)
			cancel()
		}()
	}
	for i := range c.nodes {
		for !c.serves(ctx, c.addr(2*i)) {
			if ctx.Err() != nil {
				text, _ := os.ReadFile(c.logPath())
				return 0, fmt.Errorf("%s did not start; its output ends:\n%s", c.kind, text[max(len(text)-1000, 0):])
			}
			time.Sleep(max(time.Millisecond, time.Since(start)/100))
		}
	}
	return time.Since(start), nil
}

func (c *Cluster) serves(ctx context.Context, addr string) bool {
	req := &kmsg.MetadataRequest{Version: 9, Topics: []kmsg.MetadataRequestTopic{}}
	resp, err := c.access.Ask(ctx, addr, req)
	return err == nil && len(resp.(*kmsg.MetadataResponse).Brokers) == c.nodes
}

// Restart stops the nodes cleanly, and returns how long they then take to start and answer.
func (c *Cluster) Restart(ctx context.Context) (time.Duration, error) {
	if err := c.signal(syscall.SIGTERM); err != nil {
		return 0, err
	}
	return c.launch(ctx)
}

// Stop kills the nodes and removes their files.
func (c *Cluster) Stop() error {
	signal := syscall.SIGKILL
	if c.kind == Kafka && c.nodes > 1 {
		signal = syscall.SIGTERM // on which the script kills its nodes, and waits for them
	}
	if err := c.signal(signal); err != nil {
		return err
	}
	return os.RemoveAll(c.dir)
}

func (c *Cluster) signal(signal syscall.Signal) (err error) {
	for _, p := range c.processes {
		select {
		case <-p.exited:
			continue // its id may be another's by now
		default:
			_ = syscall.Kill(-p.pid, signal) // fails only if it has just gone
		}
		select {
		case <-p.exited:
		case <-time.After(stopTimeout):
			_ = syscall.Kill(-p.pid, syscall.SIGKILL)
			err = fmt.Errorf("%s did not stop within %v", c.kind, stopTimeout)
		}
	}
	c.processes = nil
	return err
}
