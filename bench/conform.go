package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"text/tabwriter"

	"github.com/alecthomas/kong"

	"github.com/sluice/sluice/bench/internal/conform"
	"github.com/sluice/sluice/bench/internal/differ"
	"github.com/sluice/sluice/bench/internal/target"
)

type conformCommand struct {
	Server  target.Flags    `embed:"" group:"Server"`
	Options conform.Options `embed:""`
	Against string          `group:"Comparing with Kafka" placeholder:"HOST:PORT" help:"Instead of the cases, send generated requests to the server and to this Apache Kafka, and compare the replies."`
	Differ  differ.Options  `embed:"" group:"Comparing with Kafka"`
	JSON    bool            `help:"Print JSON."`
	List    listFlag        `help:"List the cases, other than those for each advertised version, and exit."`

	ListDifferences differencesFlag `group:"Comparing with Kafka" help:"List the known differences from Kafka, which --against allows, and exit."`
}

func (c *conformCommand) Run(ctx context.Context) error {
	server, err := c.Server.Target()
	if err != nil {
		return err
	}
	if c.Against != "" {
		return c.compare(ctx, server)
	}
	status := newStatusLine()
	result, err := conform.Run(ctx, server, c.Options, func(done, total int) { status.show(fmt.Sprintf("%d of %d cases", done, total)) })
	status.clear()
	if len(result.Results) == 0 {
		return err
	}
	if failed := len(result.With(conform.Failed)); failed > 0 {
		err = errors.Join(err, fmt.Errorf("%d of %d cases failed", failed, len(result.Results)))
	}
	if c.JSON {
		return errors.Join(json.NewEncoder(os.Stdout).Encode(result), err)
	}
	return errors.Join(result.WriteText(os.Stdout), err)
}

// compare reaches Kafka with the same TLS and SASL as the server.
func (c *conformCommand) compare(ctx context.Context, server target.Target) error {
	if len(c.Options.Case) > 0 || c.Options.Harmful || c.Options.Strict {
		return errors.New("--against runs no cases, so it takes no --case, --harmful or --strict")
	}
	kafka, opts := server, c.Differ
	kafka.Addr, opts.Timeout, opts.Trace = c.Against, c.Options.Timeout, os.Stderr
	status := newStatusLine()
	report, err := differ.Run(ctx, kafka, server, opts, func(sent int) { status.show(fmt.Sprintf("%d of %d requests", sent, opts.Requests)) })
	status.clear()
	if report == nil {
		return err
	}
	if c.JSON {
		return errors.Join(json.NewEncoder(os.Stdout).Encode(report), err, report.Err())
	}
	return errors.Join(report.WriteText(os.Stdout), err, report.Err())
}

// listFlag acts before kong asks for a server, as --help does.
type listFlag bool

func (listFlag) BeforeReset(app *kong.Kong) error {
	table := tabwriter.NewWriter(app.Stdout, 0, 0, 2, ' ', 0)
	for _, c := range conform.Rules() {
		if c.Harmful {
			c.Rule += " (needs --harmful)"
		}
		fmt.Fprintf(table, "%s\t%s\n", c.Name, c.Rule)
	}
	if err := table.Flush(); err != nil {
		return err
	}
	app.Exit(0)
	return nil
}

type differencesFlag bool

func (differencesFlag) BeforeReset(app *kong.Kong) error {
	if err := differ.WriteListed(app.Stdout); err != nil {
		return err
	}
	app.Exit(0)
	return nil
}
