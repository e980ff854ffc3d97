package node

import (
	"errors"
	"fmt"

	"github.com/alecthomas/kong"

	"github.com/sluice/sluice/planes/settings"
)

// The listeners' addresses when nothing names them.
const (
	DefaultListen        = "127.0.0.1:9092"
	DefaultControlListen = "127.0.0.1:9093"
	DefaultMetricsListen = "127.0.0.1:9404"
)

// Flags is the command line, for kong. A flag that beats a setting is a pointer, so that its absence shows.
type Flags struct {
	Listen        *string  `placeholder:"ADDR" help:"Address for producers and consumers (default: ${listen})."`
	ControlListen *string  `placeholder:"ADDR" help:"Address for elections, heartbeats and administration, which must not wait behind data (default: ${control})."`
	MetricsListen string   `default:"${metrics}" help:"Address for HTTP. Serves /metrics, /healthz, /readyz and /stopz."`
	Pprof         bool     `help:"Also serve /debug/pprof/ there."`
	DataDir       *string  `placeholder:"DIR" help:"Where topics are stored. Created if missing (default: ./data)."`
	NodeID        *int32   `placeholder:"N" help:"This node's id (default: 1)."`
	Rack          *string  `placeholder:"NAME" help:"The broker's rack. A partition's replicas are spread over racks."`
	Voters        *string  `placeholder:"ID@HOST:PORT,..." help:"The control listeners of the nodes that elect the controller (default: a cluster of one)."`
	Config        *string  `placeholder:"FILE" help:"A server.properties file. SIGHUP reloads it, and the flags above beat it."`
	Override      []string `placeholder:"NAME=VALUE" sep:"none" help:"A setting that beats the file. May be repeated."`
	RecoverQuorum []int32  `placeholder:"ID" help:"Make this stopped node the only voter, because these others are gone for good, and exit."`
	PrintConfig   bool     `help:"Print the settings in force, with secrets hidden, and exit."`

	Env       bool             `help:"Read KAFKA_* variables beside --config too. They beat the file, and the flags beat them."`
	LogLevel  *string          `placeholder:"LEVEL" enum:"debug,info,warn,error" help:"The least that is logged: debug, info, warn or error (default: info)."`
	LogFormat string           `default:"text" enum:"text,json" help:"The form of the log: text or json."`
	Version   kong.VersionFlag `help:"Print the version and exit."`

	users   storedUsers
	env     environment
	lenient bool // the data directory has been in use
}

// Validate is called by kong.
func (f *Flags) Validate() error {
	switch {
	case isEmpty(f.Listen) || isEmpty(f.ControlListen) || f.MetricsListen == "": // which would mean every interface
		return errors.New("--listen, --control-listen and --metrics-listen each need a host:port")
	case isEmpty(f.Config): // which would mean no security settings
		return errors.New("--config must not be empty")
	case isEmpty(f.DataDir):
		return errors.New("--data-dir must not be empty")
	case isEmpty(f.Voters): // which would mean a cluster of one
		return errors.New("--voters must not be empty")
	case orZero(f.NodeID) < 0:
		return fmt.Errorf("--node-id must not be negative, and is %d", *f.NodeID)
	}
	if err := checkRack(orZero(f.Rack)); err != nil {
		return fmt.Errorf("--rack %w", err)
	}
	if err := checkVoters(orZero(f.Voters)); err != nil {
		return fmt.Errorf("--voters %w", err)
	}
	return nil
}

func isEmpty(flag *string) bool { return flag != nil && *flag == "" }

func orZero[T any](flag *T) (value T) {
	if flag != nil {
		value = *flag
	}
	return value
}

func (f *Flags) settings() settings.Options {
	own := ownSettings()
	if f.lenient {
		own = lenient(own)
	}
	overrides := f.env.under(f.Override, own)
	if f.DataDir != nil {
		overrides = append(overrides, logDirsName+"="+*f.DataDir)
	}
	if f.NodeID != nil {
		overrides = append(overrides, fmt.Sprint(nodeIDName, "=", *f.NodeID))
	}
	if f.Rack != nil {
		overrides = append(overrides, rackName+"="+*f.Rack)
	}
	if f.Voters != nil {
		overrides = append(overrides, votersName+"="+*f.Voters)
	}
	return settings.Options{
		File: orZero(f.Config), Overrides: overrides, Own: own, StoredUsers: f.users.lookup,
		Listen:        settings.Address{Default: DefaultListen, Flag: orZero(f.Listen)},
		ControlListen: settings.Address{Default: DefaultControlListen, Flag: orZero(f.ControlListen)},
	}
}
