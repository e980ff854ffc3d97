package main

import (
	"log/slog"
	"net"
	"strings"
	"sync/atomic"

	"github.com/sluice/sluice/examples/broker/internal/api"
	"github.com/sluice/sluice/examples/broker/internal/datadir"
	"github.com/sluice/sluice/planes"
	"github.com/sluice/sluice/planes/settings"
)

// frontEnd is the broker's server and the settings in force on it.
type frontEnd struct {
	*planes.Server
	broker   *api.Broker
	settings atomic.Pointer[settings.Settings]
	logger   *slog.Logger
}

func listen(s *settings.Settings, dir *datadir.Dir, logger *slog.Logger) (_ *frontEnd, err error) {
	f := &frontEnd{logger: logger}
	f.settings.Store(s)
	f.broker = api.New(api.Config{
		NodeID: number(s, nodeIDName), Rack: s.Get(rackName), Dir: dir, Logger: logger,
		DefaultPartitions: number(s, partitionsName), AutoCreateTopics: enabled(s, autoCreateName),
		Advertised: func(listener string) (string, int32) { return f.settings.Load().Advertised(listener) },
	})
	f.Server, err = planes.Listen(f.config(s))
	return f, err
}

func (f *frontEnd) config(s *settings.Settings) planes.Config {
	cfg := s.Config(f.broker.DataMux(), f.broker.ControlMux(), f.logger)
	cfg.APIStats = true
	return cfg
}

// logAddresses gives each plane's first address, and then every listener's.
func (f *frontEnd) logAddresses(metrics net.Addr) {
	cfg := f.config(f.settings.Load())
	f.logger.Info("listening", "data", f.Addr(cfg.Data.Listeners[0].Name), "control", f.Addr(cfg.Control.Listeners[0].Name),
		"metrics", metrics, "listeners", f.boundListeners(cfg))
}

func (f *frontEnd) boundListeners(cfg planes.Config) string {
	var bound []string
	for _, l := range append(cfg.Data.Listeners, cfg.Control.Listeners...) {
		bound = append(bound, l.Name+"://"+f.Addr(l.Name).String())
	}
	return strings.Join(bound, ",")
}

func (f *frontEnd) reload() {
	next, needRestart, err := f.settings.Load().Reload()
	if err == nil {
		err = checkControlListeners(next)
	}
	if err == nil {
		err = f.Reconfigure(f.config(next))
	}
	if err != nil {
		f.logger.Error("cannot reload; the old settings stay in force", "error", err)
		return
	}
	f.settings.Store(next)
	logWarnings(next, f.logger)
	logger := f.logger.With("listeners", f.boundListeners(f.config(next)))
	if len(needRestart) > 0 {
		logger.Warn("reloaded", "need_restart", strings.Join(needRestart, ","))
		return
	}
	logger.Info("reloaded")
}
