// Package settings configures a server from a Kafka-style server.properties file.
// docs/reference/settings.md lists the names.
//
//	current, err := settings.Load(settings.Options{
//		File:   "server.properties",
//		Listen: settings.Address{Default: "127.0.0.1:9092"},
//	})
//	...
//	srv, err := planes.Listen(current.Config(mux, nil, logger))
//
// To reload, as on SIGHUP:
//
//	next, needRestart, err := current.Reload()
//	...
//	err = srv.Reconfigure(next.Config(mux, nil, logger))
//
// No error, warning or printout holds a password, a key or the value of an unknown setting.
package settings

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/handlers/sasl"
	"github.com/sluice/sluice/planes"
)

// Options says where settings come from, and what the program adds to them.
type Options struct {
	// File is the path of a properties file, or empty for none.
	File string

	// Overrides are name=value pairs. They beat the file, and later ones beat earlier ones.
	Overrides []string

	// Listen places the data plane's first listener, and ControlListen the control plane's.
	// A program without a control plane leaves ControlListen zero.
	Listen, ControlListen Address

	// Mechanisms may be named in sasl.enabled.mechanisms. This is how to offer OAUTHBEARER. One
	// called PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512 replaces the one that reads sasl.users.file.
	Mechanisms []handlers.Mechanism

	// StoredUsers, if set, has the SCRAM users that sasl.users.file lacks. SCRAM then needs no such file.
	StoredUsers sasl.Lookup

	// Own declares the program's settings, to be read with [Settings.Get].
	Own []Setting
}

// Address is a listener's host:port, as far as the program has a say in it.
type Address struct {
	// Default applies if the listeners setting gives the plane no listener.
	Default string

	// Flag, if set, beats both. A listener that it moves keeps its name and its security.
	Flag string
}

// Setting declares one of the program's own settings.
type Setting struct {
	// Name must not be one of Sluice's. Default is the value if none is given.
	Name, Default string

	// Alias, if set, is an older name. It counts only where Name is not given.
	Alias string

	// Check, if set, says what is wrong with a value that was given, as in "must be a number".
	// The error is shown after the name and value, and must not quote a Secret.
	Check func(value string) error

	// Secret keeps the value out of errors and printouts.
	Secret bool

	// Live lets a reload change the value. Otherwise a change is reported as needing a restart.
	Live bool

	// Dynamic lets [Settings.With] change the value, as Kafka's API for a broker's settings does.
	Dynamic bool

	// Lenient makes a value that fails Check a warning, and puts Default in its place. [Settings.With] still
	// refuses one.
	Lenient bool

	// Doc says in one sentence what the setting does.
	Doc string

	// Type is what Kafka would call the value. If it is zero it follows from Secret and Default: a password, a
	// boolean, a whole number of the smallest size that fits, or else a string.
	Type kmsg.ConfigType
}

// Settings is a checked set of settings, with the certificates and users that it names already
// read. It never changes, and is safe for concurrent use.
type Settings struct {
	options  Options
	given    map[string]string // by the file and the overrides
	derived  map[string]string // values in force that are neither the given one nor the default
	checked  map[string]string // the given values of the settings that With made these from
	ignored  []string
	warnings []string

	data, control planes.Limits
	quotas        []handlers.Quota
	listeners     []*listener
	users         map[string]bool // those that have a password on some listener
	logRequests   bool
	slowRequest   time.Duration
}

// Load reads and checks the settings. A bad value is an error, and so is a security setting that
// cannot be honoured. Any other setting that Sluice lacks is among the [Settings.Warnings].
func Load(options Options) (*Settings, error) {
	if options.Listen == (Address{}) {
		return nil, errors.New("settings: Options.Listen needs a Default, such as 127.0.0.1:9092")
	}
	for _, own := range options.Own {
		// The first release had no JAAS, so a program may have that name for its own use.
		if k, taken := parseKey(own.Name); taken && k.name != jaasName {
			return nil, fmt.Errorf("settings: Options.Own declares %s, which is one of Sluice's", own.Name)
		}
	}
	s, err := options.load()
	if err == nil && options.fileIsEmpty() {
		s.warn("the settings file %s is empty", options.File)
	}
	return s, err
}

// Warnings describes the settings that were ignored or look mistaken, for the program to log.
func (s *Settings) Warnings() []string { return slices.Clone(s.warnings) }

// Get returns the value in force of a setting, Sluice's or the program's own. Secrets are not hidden.
func (s *Settings) Get(name string) string {
	if value, ok := s.derived[name]; ok {
		return value
	}
	if value, ok := s.given[name]; ok {
		return value
	}
	if own, ok := s.options.own(name); ok {
		return own.Default
	}
	if k, ok := parseKey(name); ok {
		return k.fallback()
	}
	return ""
}

// Advertised returns a listener's entry in advertised.listeners. An empty host or a zero port
// means that none was given, and the one that the client connected to is the best answer.
func (s *Settings) Advertised(listener string) (host string, port int32) {
	if l := s.listener(listener); l != nil {
		return l.advertised.host, int32(l.advertised.port)
	}
	return "", 0
}

// Config returns the server that the settings describe, for planes.Listen or Server.Reconfigure.
// Control is used only if Options.ControlListen was set. A nil logger means slog.Default.
// Listeners are in the order given and have Kafka's upper-case names.
func (s *Settings) Config(data, control *handlers.Mux, logger *slog.Logger) planes.Config {
	cfg := planes.Config{Data: planes.Plane{Mux: data, Limits: s.data, Quotas: slices.Clone(s.quotas)}, Logger: logger}
	if s.options.hasControlPlane() {
		cfg.Control = &planes.Plane{Mux: control, Limits: s.control}
	}
	for _, l := range s.listeners {
		plane := &cfg.Data
		if l.control {
			plane = cfg.Control
		}
		plane.Listeners = append(plane.Listeners, l.Listener)
	}
	if logger == nil {
		logger = slog.Default()
	}
	if s.logRequests {
		logger = slog.New(everyLevel{logger.Handler()})
	}
	if s.logRequests || s.slowRequest > 0 {
		cfg.Observers = append(cfg.Observers, handlers.LogRequests(logger, s.slowRequest))
	}
	return cfg
}

// everyLevel lets the request log's Debug lines through without turning on the program's others.
type everyLevel struct{ slog.Handler }

func (everyLevel) Enabled(context.Context, slog.Level) bool { return true }

func (o *Options) hasControlPlane() bool { return o.ControlListen != Address{} }

func (o *Options) own(name string) (Setting, bool) {
	if i := slices.IndexFunc(o.Own, func(own Setting) bool { return own.Name == name }); i >= 0 {
		return o.Own[i], true
	}
	return Setting{}, false
}

func (o *Options) isSecret(name string) bool {
	own, _ := o.own(name)
	k, ok := parseKey(name)
	return own.Secret || ok && k.is(confidential)
}
