//go:build kafka

package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestKafkaToolsOnACompactedLog(t *testing.T) {
	dir := t.TempDir()
	broker := start(t, dir, cleanOften...)
	fillTable(t, broker.data, dir)
	require.NoError(t, broker.stop(t, syscall.SIGTERM))
	broker = start(t, dir) // which leaves the log as it is
	run := func(tool string, args ...string) string {
		return kafkaTool(t, "", append([]string{tool, "--bootstrap-server", broker.data}, args...)...)
	}
	want := readTable(t, broker.data)
	want.requireComplete(t)

	read := run("console-consumer", "--topic", "table", "--partition", "0", "--offset", "earliest", "--max-messages", fmt.Sprint(want.records))
	for _, value := range want.values {
		require.Contains(t, read, value)
	}
	require.Regexp(t, `"partition":"table-0","size":[1-9]`, run("log-dirs", "--describe"))
	plan := filepath.Join(t.TempDir(), "delete.json")
	require.NoError(t, os.WriteFile(plan, []byte(`{"version":1,"partitions":[{"topic":"table","partition":0,"offset":2000}]}`), 0o644))
	require.Contains(t, run("delete-records", "--offset-json-file", plan), "low_watermark: 2000")

	require.NoError(t, broker.stop(t, syscall.SIGTERM))
	files := func(suffix string) string {
		paths, err := filepath.Glob(filepath.Join(dir, "logs/*/table-0/*"+suffix))
		require.NoError(t, err)
		return strings.Join(paths, ",")
	}
	dump := kafkaTool(t, "", "dump-log", "--print-data-log", "--files", files(".log"))
	require.EqualValues(t, want.records, strings.Count(dump, "| offset: "))
	require.Contains(t, dump, "count: 0")
	dump += kafkaTool(t, "", "dump-log", "--files", files(".index")+","+files(".timeindex"))
	for line := range strings.Lines(dump) { // it lists the gaps, as it does for Kafka's own compacted logs
		require.NotRegexp(t, `(?i)isvalid: false|mismatch|invalid|out of order|not found|ignoring|warn`, line)
	}
}
