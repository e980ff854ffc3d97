package main

import (
	"fmt"
	"log/slog"
	"net"

	"github.com/sluice/sluice/examples/proxy/internal/policy"
	"github.com/sluice/sluice/planes/forward"
	"github.com/sluice/sluice/planes/settings"
	"github.com/sluice/sluice/reactor/client"
)

const defaultListen = "127.0.0.1:19092"

type options struct {
	Listen        string   `placeholder:"HOST:PORT" help:"Where clients bootstrap (127.0.0.1:19092 unless the settings say otherwise). With several brokers, broker N is served at PORT+1+N."`
	Upstream      []string `required:"" placeholder:"HOST:PORT" help:"One or more brokers of the cluster."`
	Policy        *string  `placeholder:"FILE" help:"A YAML file of the topic prefixes that each principal may use."`
	Config        string   `placeholder:"FILE" help:"A properties file of TLS, SASL and limits for clients, under Kafka's names."`
	Override      []string `sep:"none" placeholder:"NAME=VALUE" help:"A setting that wins over the file. May be repeated."`
	MetricsListen string   `placeholder:"HOST:PORT" help:"Where to serve /metrics, /healthz and /readyz over HTTP. By default, nowhere."`

	Security client.SecurityFlags `embed:"" prefix:"upstream-" group:"Reaching the cluster"`
}

// config is the options, with the files that they name read in. It never changes.
type config struct {
	settings *settings.Settings
	forward  forward.Options
	rules    policy.Rules // nil without --policy
}

func (o *options) load(logger *slog.Logger) (*config, error) {
	if _, _, err := net.SplitHostPort(o.Listen); err != nil && o.Listen != "" {
		return nil, fmt.Errorf("--listen: %w", err)
	}
	loaded, err := settings.Load(settings.Options{
		File: o.Config, Overrides: o.Override, Listen: settings.Address{Default: defaultListen, Flag: o.Listen},
	})
	if err != nil {
		return nil, err
	}
	return o.configWith(loaded, logger)
}

func (o *options) configWith(loaded *settings.Settings, logger *slog.Logger) (*config, error) {
	for _, warning := range loaded.Warnings() {
		logger.Warn(warning)
	}
	upstreamTLS, upstreamSASL, err := o.Security.Load("--upstream-")
	if err != nil {
		return nil, err
	}
	server := loaded.Config(nil, nil, logger)
	server.APIStats = o.MetricsListen != ""
	host, port := loaded.Advertised(server.Data.Listeners[0].Name)
	cfg := &config{settings: loaded, forward: forward.Options{
		Upstream: o.Upstream, TLS: upstreamTLS, SASL: upstreamSASL,
		Server: server, AdvertisedHost: host, AdvertisedPort: int(port),
	}}
	if o.Policy != nil { // an empty path, as from an unset variable, must not turn the policy off
		cfg.rules, err = policy.Load(*o.Policy)
		if err != nil {
			return nil, fmt.Errorf("--policy: %w", err)
		}
	}
	return cfg, nil
}
