package node

import (
	"fmt"
	"log/slog"
	"maps"
	"net"
	"slices"
	"strings"

	"github.com/sluice/sluice/examples/broker/internal/cluster/quorum"
	"github.com/sluice/sluice/planes/settings"
)

// ReadEnvironment takes the process's variables, before Logger and Run. Beside --config they count only
// under --env, so that a released set-up does not change.
func (f *Flags) ReadEnvironment(pairs []string) {
	if f.Config == nil || f.Env {
		f.env = readEnvironment(pairs, f.settings())
	}
}

// load reads the settings from the file, the variables and the flags.
func (f *Flags) load(logger *slog.Logger) (*settings.Settings, error) {
	if f.env.ignored != nil {
		logger.Warn("these variables are not this broker's settings, and are ignored",
			"names", strings.Join(f.env.ignored, ","))
	}
	fromVariables := strings.Join(slices.Sorted(maps.Keys(f.env.settings)), ",")
	if fromVariables != "" {
		logger.Info("taking settings from variables", "names", fromVariables)
	}
	s, err := f.loadLeniently(logger)
	if err != nil && fromVariables != "" {
		return nil, fmt.Errorf("%w (variables that start with %s count as settings)", err, variablePrefix)
	}
	if err != nil || !f.mustConfineControl(s) {
		return s, err
	}
	control := s.Config(nil, nil, nil).Control.Listeners[0]
	_, port, _ := net.SplitHostPort(control.Addr)
	f.ControlListen = new(net.JoinHostPort("127.0.0.1", port))
	logger.Warn("the control listener has no authentication, so it is bound to loopback; secure it before adding nodes",
		"listener", control.Name, "asked", control.Addr, "bound", *f.ControlListen)
	return settings.Load(f.settings())
}

// mustConfineControl is for a compose block written for one node of Kafka. That opens the controller's
// listener to the network, though nothing else needs it, which would otherwise stop the start.
func (f *Flags) mustConfineControl(s *settings.Settings) bool {
	byFlag := f.ControlListen != nil || slices.ContainsFunc(f.Override, func(override string) bool {
		name, _, _ := strings.Cut(override, "=")
		return strings.TrimSpace(name) == listenersName
	})
	return f.env.settings[listenersName] != "" && !byFlag && f.isWholeCluster(s) && checkControlListeners(s) != nil
}

func (f *Flags) isWholeCluster(s *settings.Settings) bool {
	if !isBroker(s) {
		return false
	}
	if given, _ := quorum.ParseVoters(s.Get(votersName)); given != nil {
		return len(given) == 1 && given[0].ID == number(s, nodeIDName)
	}
	seeds := listed(s.Get(bootstrapName), ",")
	return seeds == nil || (len(seeds) == 1 && hasControlListener(s, seeds[0]))
}
