package main

import (
	"errors"
	"fmt"
	"slices"

	"github.com/sluice/sluice/examples/proxy/internal/policy"
	"github.com/sluice/sluice/planes/settings"
)

const defaultListen = "127.0.0.1:19092"

// config is the options, with the files that they name read in. It never changes.
type config struct {
	options
	settings       *settings.Settings
	rules          policy.Rules // nil without --policy
	listenerName   string
	advertisedHost string
}

func (o *options) load() (*config, error) {
	loaded, err := settings.Load(settings.Options{
		File: o.Config, Overrides: o.Override, Listen: settings.Address{Default: defaultListen, Flag: o.Listen},
	})
	if err != nil {
		return nil, err
	}
	return o.configWith(loaded)
}

func (c *config) reload() (next *config, needRestart []string, err error) {
	reloaded, needRestart, err := c.settings.Reload()
	if err != nil {
		return nil, nil, err
	}
	if next, err = c.configWith(reloaded); err != nil {
		return nil, nil, err
	}
	if next.listenerName != c.listenerName {
		return nil, nil, errors.New("listeners: replacing the listener needs a restart")
	}
	return next, needRestart, nil
}

func (o *options) configWith(loaded *settings.Settings) (cfg *config, err error) {
	listeners := loaded.Config(nil, nil, nil).Data.Listeners
	if len(listeners) != 1 {
		return nil, fmt.Errorf("listeners: the proxy takes one, which it copies for each broker, and there are %d", len(listeners))
	}
	first := listeners[0]
	if slices.Contains(o.Upstream, first.Addr) {
		return nil, fmt.Errorf("--upstream: the proxy listens on %s, and would forward to itself", first.Addr)
	}
	host, advertisedPort := loaded.Advertised(first.Name)
	if _, port, _ := splitAddr(first.Addr); advertisedPort != 0 && uint64(advertisedPort) != port {
		return nil, fmt.Errorf("advertised.listeners: the proxy can advertise another host but not another port; use %d", port)
	}
	cfg = &config{options: *o, settings: loaded, listenerName: first.Name, advertisedHost: host}
	if o.Policy != nil { // an empty path, as from an unset variable, must not turn the policy off
		if cfg.rules, err = policy.Load(*o.Policy); err != nil {
			return nil, fmt.Errorf("--policy: %w", err)
		}
	}
	return cfg, nil
}
