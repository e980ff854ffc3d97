//go:build prometheus

package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/examples/broker/internal/testkit/clustertest"
)

// window stands for every range of time in the rules and the dashboard.
const window = "2s"

// A prometheusServer scrapes a cluster, and evaluates the rules with seconds in place of their minutes.
type prometheusServer struct {
	t       *testing.T
	cluster *clustertest.Cluster
	addr    string
}

func hastenedRules(t *testing.T) string {
	rules, err := os.ReadFile("monitoring/alerts.yml")
	require.NoError(t, err)
	for pattern, replacement := range map[string]string{`for: \d+m`: "for: 500ms", `\[\d+m]`: "[" + window + "]", `_seconds > \d+`: "_seconds > 1"} {
		rules = regexp.MustCompile(pattern).ReplaceAll(rules, []byte(replacement))
	}
	return writeFile(t, string(rules))
}

func startPrometheus(t *testing.T, cluster *clustertest.Cluster) *prometheusServer {
	var targets []string
	for _, n := range cluster.Nodes {
		targets = append(targets, fmt.Sprintf("%q", n.MetricsAddr()))
	}
	config := writeFile(t, fmt.Sprintf(`
global: {scrape_interval: 500ms, evaluation_interval: 250ms}
rule_files: [%q]
scrape_configs: [{job_name: sluice, static_configs: [{targets: [%s]}]}]`, hastenedRules(t), strings.Join(targets, ", ")))
	cmd := exec.CommandContext(t.Context(), "prometheus", "--config.file", config, "--web.listen-address", "127.0.0.1:0",
		"--storage.tsdb.path", filepath.Join(t.TempDir(), "tsdb"))
	stderr, err := cmd.StderrPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() })

	var log strings.Builder
	listening := regexp.MustCompile(`msg="Listening on".* address=(\S+)`)
	for lines := bufio.NewScanner(stderr); lines.Scan(); {
		fmt.Fprintln(&log, lines.Text())
		if match := listening.FindStringSubmatch(lines.Text()); match != nil {
			go func() { _, _ = io.Copy(io.Discard, stderr) }()
			return &prometheusServer{t, cluster, match[1]}
		}
	}
	require.FailNow(t, "Prometheus did not start", log.String())
	return nil
}

func (p *prometheusServer) get(path string, data any) error {
	resp, err := http.Get("http://" + p.addr + "/api/v1/" + path)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		body, _ := io.ReadAll(resp.Body)
		return fmt.Errorf("%s: %s", resp.Status, body)
	}
	return json.NewDecoder(resp.Body).Decode(&struct{ Data any }{data})
}

// findsData fails unless the query has a result that is a number.
func (p *prometheusServer) findsData(query string) error {
	var data struct{ Result []struct{ Value [2]any } }
	if err := p.get("query?query="+url.QueryEscape(query), &data); err != nil {
		return fmt.Errorf("%s: %w", query, err)
	}
	for _, sample := range data.Result {
		if sample.Value[1] != "NaN" {
			return nil
		}
	}
	return fmt.Errorf("%s finds nothing", query)
}

type alertRule struct {
	Name, State, Health, LastError string
	Alerts                         []struct{ Annotations map[string]string }
}

func (p *prometheusServer) rules() ([]alertRule, error) {
	var data struct{ Groups []struct{ Rules []alertRule } }
	if err := p.get("rules", &data); err != nil || len(data.Groups) == 0 {
		return nil, fmt.Errorf("no rules: %w", err)
	}
	return data.Groups[0].Rules, nil
}

// await waits until the named alerts, or all if none is named, are in a state at the same moment.
func (p *prometheusServer) await(state string, names ...string) (found []alertRule) {
	p.t.Helper()
	p.cluster.Await(func() (err error) {
		if found, err = p.rules(); err != nil {
			return err
		}
		found = slices.DeleteFunc(found, func(r alertRule) bool { return names != nil && !slices.Contains(names, r.Name) })
		for _, r := range found {
			if r.State != state || r.Health != "ok" {
				return fmt.Errorf("an alert is not %s: %+v", state, r)
			}
		}
		return nil
	})
	return found
}
