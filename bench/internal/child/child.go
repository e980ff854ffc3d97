// Package child runs another copy of this program and talks to it.
//
// The child writes JSON values to its standard output, unprompted or in answer
// to a line on its standard input. It must exit when that input ends, which is
// what keeps it from outliving a parent that was killed outright.
package child

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync"
	"time"
)

// patience is how long a child may take to answer or to exit before it is killed.
const patience = 30 * time.Second

// Process is a running child.
type Process struct {
	cmd    *exec.Cmd
	stdin  io.WriteCloser
	stdout *json.Decoder
	stderr bytes.Buffer
	stop   sync.Once
}

// Start runs this program with args. The child is killed when ctx ends. The
// caller must call Stop.
func Start(ctx context.Context, args ...string) (*Process, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	p := &Process{cmd: exec.CommandContext(ctx, self, args...)}
	p.cmd.Stderr = &p.stderr
	if p.stdin, err = p.cmd.StdinPipe(); err != nil {
		return nil, err
	}
	stdout, err := p.cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	p.stdout = json.NewDecoder(stdout)
	if err := p.cmd.Start(); err != nil {
		return nil, err
	}
	return p, nil
}

// Receive waits for the next value that the child writes. If none comes, it
// stops the child.
func Receive[T any](p *Process) (T, error) {
	defer p.killAfter(patience).Stop()
	var value T
	if err := p.stdout.Decode(&value); err != nil {
		return value, errors.Join(fmt.Errorf("no answer from %s: %w", p, err), p.Stop())
	}
	return value, nil
}

// Ask prompts a child that is running Answer, and waits for its value.
func Ask[T any](p *Process) (T, error) {
	Prompt(p)
	return Receive[T](p)
}

// Prompt is the first half of Ask. If the child has gone, Receive fails and has the reason.
func Prompt(p *Process) { _, _ = io.WriteString(p.stdin, "\n") }

// Answer is the child's side of Ask. It returns nil when the parent calls Stop
// or dies.
func Answer[T any](value func() (T, error)) error {
	prompts := bufio.NewScanner(os.Stdin)
	for prompts.Scan() {
		v, err := value()
		if err != nil {
			return err
		}
		if err := Send(v); err != nil {
			return err
		}
	}
	return prompts.Err()
}

// AwaitPrompt is for a child that does one job. The context that it returns ends when the parent
// calls Stop or dies.
func AwaitPrompt(ctx context.Context) context.Context {
	_, _ = os.Stdin.Read(make([]byte, 1)) // at the end of the input, the copy ends too
	ctx, cancel := context.WithCancel(ctx)
	go func() {
		defer cancel()
		_, _ = io.Copy(io.Discard, os.Stdin)
	}()
	return ctx
}

// Send is the child's side of Receive.
func Send[T any](value T) error {
	return json.NewEncoder(os.Stdout).Encode(value)
}

// Stop ends the child's input and waits for it to exit. If the child failed,
// the first call returns an error that quotes its standard error.
func (p *Process) Stop() (err error) {
	p.stop.Do(func() {
		defer p.killAfter(patience).Stop()
		p.stdin.Close()
		if err = p.cmd.Wait(); err != nil {
			err = fmt.Errorf("%s: %w\n%s", p, err, bytes.TrimSpace(p.stderr.Bytes()))
		}
	})
	return err
}

// String names the child by its subcommand.
func (p *Process) String() string {
	return fmt.Sprintf("the %q process", p.cmd.Args[1])
}

func (p *Process) killAfter(d time.Duration) *time.Timer {
	return time.AfterFunc(d, func() { _ = p.cmd.Process.Kill() })
}
