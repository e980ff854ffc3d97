package main

import (
	"context"
	"errors"
	"net"
	"os"
	"runtime/pprof"
	"time"

	"github.com/sluice/sluice/bench/internal/burn"
	"github.com/sluice/sluice/bench/internal/child"
	"github.com/sluice/sluice/bench/internal/servers"
	"github.com/sluice/sluice/bench/internal/usage"
)

type serveCommand struct {
	Server        servers.Kind  `required:"" enum:"sluice,memory,gnet,goroutine,kfake" placeholder:"NAME" help:"One of ${enum}."`
	Listen        string        `required:"" placeholder:"ADDR" help:"Address of the data listener, such as 127.0.0.1:9092."`
	ControlListen string        `placeholder:"ADDR" help:"Address of a control listener, whose requests do no work."`
	Work          time.Duration `xor:"work" placeholder:"200us" help:"CPU time that each Heartbeat on the data listener burns."`
	NoYield       bool          `help:"Sluice only: data workers never yield."`
	NonBlocking   bool          `help:"Sluice only: answer Heartbeat on the processor that read it."`
	Metrics       bool          `help:"Sluice only: keep per-API figures, and gather the Prometheus metrics ten times a second."`
	TLS           bool          `help:"Sluice and goroutine only: use TLS on the data listener, with a self-signed certificate."`
	Threads       int           `placeholder:"N" help:"Peers and --no-yield only: gnet's event loops, or the others' GOMAXPROCS (default: one per CPU)."`
	CPUProfile    string        `placeholder:"FILE" help:"Write a CPU profile, complete once the server has stopped."`

	// For the runner.
	WorkSteps  burn.Work `hidden:"" xor:"work" help:"--work, already calibrated."`
	Supervised bool      `hidden:"" help:"Report usage for each line of standard input, and stop at its end."`
}

// Validate is called by kong.
func (c *serveCommand) Validate() error {
	switch {
	case malformed(c.Listen):
		return errors.New("--listen must be HOST:PORT, such as 127.0.0.1:9092")
	case malformed(c.ControlListen):
		return errors.New("--control-listen must be HOST:PORT, such as 127.0.0.1:9093")
	case c.Work < 0:
		return errors.New("--work cannot be negative")
	case c.Threads < 0:
		return errors.New("--threads cannot be negative")
	case c.NoYield && c.Server != servers.Sluice:
		return errors.New("--no-yield needs --server sluice: the peers have no workers")
	case c.NonBlocking && (c.Server != servers.Sluice || c.Work > 0):
		return errors.New("--non-blocking needs --server sluice, and no --work")
	case c.Metrics && c.Server != servers.Sluice:
		return errors.New("--metrics needs --server sluice")
	case c.TLS && c.Server != servers.Sluice && c.Server != servers.Goroutine:
		return errors.New("--tls needs --server sluice or goroutine")
	case c.Work > 0 && c.Server == servers.Memory:
		return errors.New("--work is not for --server memory, whose Heartbeat is a real coordinator's")
	case c.Threads > 0 && !c.NoYield && (c.Server == servers.Sluice || c.Server == servers.Memory):
		return errors.New("--threads is for the peers: sluice runs with its default settings")
	}
	return nil
}

// malformed passes an absent address, so that kong can report it as missing.
func malformed(addr string) bool {
	_, _, err := net.SplitHostPort(addr)
	return addr != "" && err != nil
}

func (c *serveCommand) Run(ctx context.Context) (err error) {
	cfg := servers.Config{
		Kind:        c.Server,
		Listen:      servers.Addrs{Data: c.Listen, Control: c.ControlListen},
		Work:        c.WorkSteps,
		Threads:     c.Threads,
		NoYield:     c.NoYield,
		Metrics:     c.Metrics,
		NonBlocking: c.NonBlocking,
	}
	if c.Work > 0 {
		if cfg.Work, err = burn.Calibrate(c.Work); err != nil {
			return err
		}
	}
	if err := servers.SetProcs(cfg); err != nil {
		return err
	}
	if c.CPUProfile == "" {
		return c.serve(ctx, cfg)
	}

	profile, err := os.Create(c.CPUProfile)
	if err != nil {
		return err
	}
	if err = pprof.StartCPUProfile(profile); err == nil {
		err = c.serve(ctx, cfg)
		pprof.StopCPUProfile()
	}
	return errors.Join(err, profile.Close())
}

func (c *serveCommand) serve(ctx context.Context, cfg servers.Config) (err error) {
	var certificate []byte
	if c.TLS {
		if cfg.TLS, certificate, err = servers.SelfSigned(); err != nil {
			return err
		}
	}
	server, err := servers.Start(cfg)
	if err != nil {
		return err
	}
	server.Addrs.Certificate = certificate
	if err = child.Send(server.Addrs); err == nil {
		err = c.wait(ctx)
	}
	return errors.Join(err, server.Stop())
}

// wait returns when it is time to stop.
func (c *serveCommand) wait(ctx context.Context) error {
	released := make(chan error, 1)
	if c.Supervised {
		go func() { released <- child.Answer(usage.Read) }()
	}
	select {
	case <-ctx.Done():
		return nil
	case err := <-released:
		return err
	}
}
