package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/sluice/sluice/bench/internal/brokers"
	"github.com/sluice/sluice/bench/internal/report"
	"github.com/sluice/sluice/bench/internal/suite"
)

const maxCrowd = 1_000_000

type compareCommand struct {
	Workload   []string      `short:"w" placeholder:"NAME" help:"Run only these rows, or those that match a pattern such as 'produce*': ${rows}."`
	Server     []string      `short:"s" placeholder:"NAME" help:"Run only these servers: ${rivals}."`
	Rounds     int           `short:"r" default:"5" help:"Turns that each server takes at a row. The slow rows stop sooner."`
	Duration   time.Duration `short:"d" default:"500ms" help:"Measured time of a turn. Some rows take up to ten times this."`
	WarmUp     time.Duration `default:"30s" help:"The longest that a JVM is warmed for a row, for each of its nodes."`
	Crowd      int           `default:"10000" help:"Connections in the largest rows. Ten times as many replies are parked."`
	Partitions int           `default:"50000" help:"Partitions in one-of-many, and topics in create-topics. idle-partitions has two fifths as many, and wide one in 25."`
	Out        string        `short:"o" placeholder:"DIR" help:"After each row, save results.txt, results.json and a plot, ROW.svg, here."`
	DataDir    string        `placeholder:"DIR" help:"Where the brokers keep their files while they run (default: the system's temporary directory)."`
	CPUProfile string        `placeholder:"DIR" help:"Write a CPU profile of each turn of a server that is no broker to DIR/ROW.SERVER.ROUND.pprof."`
	JSON       bool          `help:"Print JSON, with every round's figures."`
}

func (c *compareCommand) Run(ctx context.Context) error {
	if c.Crowd < 10 || c.Crowd > maxCrowd {
		return errors.New("--crowd must be from 10 to 1,000,000")
	}
	if c.Partitions < 200 || c.Partitions > 90_000 {
		return errors.New("--partitions must be from 200 to 90,000")
	}
	if _, err := os.ReadDir(c.DataDir); c.DataDir != "" && err != nil {
		return fmt.Errorf("--data-dir: %w", err)
	}
	table := suite.Comparison(c.Crowd, c.Partitions)
	if !brokers.HaveJava() {
		fmt.Fprintln(os.Stderr, "Java is not installed, so Apache Kafka is left out.")
		table = table.Without(string(brokers.Kafka))
	}
	plan, err := suite.NewPlan(table, suite.Options{
		Workloads: c.Workload, Servers: c.Server, Rounds: c.Rounds, Duration: c.Duration,
		WarmUp: c.WarmUp, DataDir: c.DataDir, ProfileDir: c.CPUProfile,
	})
	if err != nil {
		return err
	}
	if c.Out == "" {
		return runPlan(ctx, plan, c.JSON, func(report.Report) {})
	}
	if err := os.MkdirAll(c.Out, 0o755); err != nil {
		return err
	}
	var unsaved error
	err = runPlan(ctx, plan, c.JSON, func(soFar report.Report) { unsaved = errors.Join(unsaved, c.save(soFar)) })
	return errors.Join(err, unsaved)
}

func (c *compareCommand) save(soFar report.Report) error {
	latest := soFar.Workloads[len(soFar.Workloads)-1]
	svg, err := latest.SVG()
	if svg != nil {
		err = errors.Join(err, os.WriteFile(filepath.Join(c.Out, latest.Name+".svg"), svg, 0o644))
	}
	return errors.Join(err,
		writeFile(filepath.Join(c.Out, "results.json"), soFar.WriteJSON),
		writeFile(filepath.Join(c.Out, "results.txt"), soFar.WriteText))
}
