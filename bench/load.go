package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/sluice/sluice/bench/internal/drive"
	"github.com/sluice/sluice/bench/internal/report"
	"github.com/sluice/sluice/bench/internal/target"
)

type loadCommand struct {
	Server  target.Flags  `embed:"" group:"Server"`
	Options drive.Options `embed:""`
	Pacing  drive.Pacing  `embed:"" group:"Pacing"`
	JSON    string        `placeholder:"FILE" help:"Also write the results as JSON. With -, write them to standard output in place of the table."`
	HTML    string        `placeholder:"FILE" help:"Also write a report with plots."`
}

func (c *loadCommand) Run(ctx context.Context) error {
	server, err := c.Server.Target()
	if err = cmp.Or(err, c.Options.Check(), c.Pacing.Check(), c.checkFiles()); err != nil {
		return err
	}
	status := newStatusLine()
	status.show("connecting")
	result, err := drive.Run(ctx, server, c.Options, c.Pacing, status.follow)
	status.clear()
	if len(result.Steps) == 0 {
		return err
	}
	if failed := result.Errors(); failed > 0 {
		err = errors.Join(err, fmt.Errorf("%d requests failed", failed))
	}
	return errors.Join(c.write(result), err)
}

// checkFiles finds a bad path before the test has been run for nothing. It keeps an earlier report.
func (c *loadCommand) checkFiles() error {
	if c.HTML == "-" || c.HTML != "" && c.HTML == c.JSON {
		return errors.New("--html needs a file of its own")
	}
	for _, path := range []string{c.JSON, c.HTML} {
		if path == "" || path == "-" {
			continue
		}
		_, absent := os.Lstat(path)
		file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o644)
		if err != nil {
			return err
		}
		if err = file.Close(); absent != nil {
			err = os.Remove(path)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *loadCommand) write(result drive.Result) error {
	writeJSON := func(w io.Writer) error { return json.NewEncoder(w).Encode(result) }
	if c.JSON == "-" {
		return errors.Join(writeJSON(os.Stdout), writeFile(c.HTML, result.WriteHTML))
	}
	return errors.Join(result.WriteText(os.Stdout), writeFile(c.JSON, writeJSON), writeFile(c.HTML, result.WriteHTML))
}

// writeFile does nothing if there is no path.
func writeFile(path string, write func(io.Writer) error) error {
	if path == "" {
		return nil
	}
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	return errors.Join(write(file), file.Close())
}

func (s *statusLine) follow(stage string, d time.Duration) func(drive.Moment) {
	return func(m drive.Moment) {
		s.show(fmt.Sprintf("%s  %.0fs of %v  %s/s  p50 %s  p99 %s  %d errors", stage, m.At.Seconds(), d,
			report.FormatCount(m.Rate), report.FormatDuration(m.P50), report.FormatDuration(m.P99), m.Errors))
	}
}
