// Package healthcmd is "broker health", for an image that has neither a shell nor an HTTP client.
package healthcmd

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/alecthomas/kong"
)

const maxReplyBytes = 4 << 10

type command struct {
	MetricsListen string        `default:"${metrics}" help:"The node's --metrics-listen."`
	Check         string        `default:"ready" enum:"ready,live,stop" help:"Whether it serves clients (ready), runs at all (live) or can be stopped safely (stop)."`
	Timeout       time.Duration `default:"10s" help:"How long to wait for the answer."`
}

var paths = map[string]string{"ready": "/readyz", "live": "/healthz", "stop": "/stopz"}

// Main exits with status 1 unless the node answers yes.
func Main(args []string, defaultAddr string) {
	var c command
	cli := kong.Must(&c, kong.Name("broker health"), kong.Vars{"metrics": defaultAddr},
		kong.Description("Ask a running node how it is. The status is 0 if the answer is yes."))
	_, err := cli.Parse(args)
	cli.FatalIfErrorf(err)
	cli.FatalIfErrorf(c.ask())
	fmt.Fprintln(cli.Stdout, "ok")
}

func (c *command) ask() error {
	host, port, err := net.SplitHostPort(c.MetricsListen)
	if err != nil {
		return fmt.Errorf("--metrics-listen: %w", err)
	}
	if c.Timeout <= 0 {
		return fmt.Errorf("--timeout must be above 0, and is %v", c.Timeout)
	}
	if host == "" || net.ParseIP(host).IsUnspecified() {
		host = "127.0.0.1"
	}
	client := http.Client{
		Timeout: c.Timeout, Transport: new(http.Transport), // which takes no proxy from the environment
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	resp, err := client.Get("http://" + net.JoinHostPort(host, port) + paths[c.Check])
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		reason, _ := io.ReadAll(io.LimitReader(resp.Body, maxReplyBytes))
		return fmt.Errorf("%s: %s", resp.Status, strings.TrimSpace(string(reason)))
	}
	return nil
}
