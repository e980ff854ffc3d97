package node

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/sluice/sluice/planes/settings"
)

const (
	variablePrefix    = "KAFKA_"
	clusterIDVariable = "CLUSTER_ID"
	logLevelVariable  = "KAFKA_LOG4J_ROOT_LOGLEVEL"

	// defaultListenersVariable is how an image is reachable when nothing names a listener.
	defaultListenersVariable = "SLUICE_DEFAULT_LISTENERS"

	listenersName = "listeners"
)

var (
	// forLauncher matches the variables of Kafka's scripts and its JVM.
	forLauncher = regexp.MustCompile(`_OPTS$|^KAFKA_(VERSION$|HOME$|JMX_|LOG4J_|TOOLS_LOG4J_)`)

	// fromKubernetes matches the NAME=value pairs that a pod is given for each service whose name starts with kafka.
	fromKubernetes = regexp.MustCompile(`^KAFKA\w*_(SERVICE_(HOST=|PORT)|PORT_\d+_(TCP|UDP|SCTP)|PORT=(tcp|udp|sctp)://)`)

	// protectsBroker matches the security settings that only a broker has. One that Sluice lacks is passed on
	// all the same, so that it stops the start as it would in a file.
	protectsBroker = regexp.MustCompile(`^(listener\.(name|security)\.|authorizer\.|super\.users|allow\.everyone|` +
		`principal\.builder|delegation\.token\.|ssl\.(client\.auth|principal\.)|sasl\.(enabled|users|server|mechanism)\.)`)

	advertisedHost = regexp.MustCompile(`://[^,]*:`)
)

// An environment is what the process's variables say about the broker.
type environment struct {
	settings map[string]string
	ignored  []string // variables' names
	logLevel string
}

// settingNamed follows Kafka's image: one underscore is a dot, two are an underscore and three a dash.
func settingNamed(variable string) string {
	name := strings.ToLower(strings.TrimPrefix(variable, variablePrefix))
	return strings.NewReplacer("___", "-", "__", "_", "_", ".").Replace(name)
}

// readEnvironment takes NAME=value pairs. Clients' variables have the same prefix and may hold secrets, so
// no value goes any further unless the name is a broker's.
func readEnvironment(pairs []string, options settings.Options) environment {
	env := environment{settings: map[string]string{}}
	values := map[string]string{}
	for _, pair := range pairs {
		variable, value, _ := strings.Cut(pair, "=")
		// A compose file gives an empty value for what its own environment lacks.
		if value = strings.TrimSpace(value); value != "" && !fromKubernetes.MatchString(pair) {
			values[variable] = value
		}
	}
	env.logLevel = values[logLevelVariable]
	security := "SASL_SSL" // beside a file, any listener may need either
	if options.File == "" {
		addDefaultListeners(values)
		security = protocolsIn(values)
	}
	for _, variable := range slices.Sorted(maps.Keys(values)) {
		switch name := settingNamed(variable); {
		case !strings.HasPrefix(variable, variablePrefix), forLauncher.MatchString(variable):
		case isForBroker(name, values[variable], security, &options):
			env.settings[name] = values[variable]
		default:
			env.ignored = append(env.ignored, variable)
		}
	}
	// Other systems use this name too, so on its own it must not stop the start.
	if id := values[clusterIDVariable]; id != "" && (len(env.settings) > 0 || checkClusterID(id) == nil) {
		env.settings[clusterIDName] = id
	}
	return env
}

// addDefaultListeners binds the advertised ports on every interface, as Kafka's image does.
func addDefaultListeners(values map[string]string) {
	if values["KAFKA_LISTENERS"] != "" {
		return
	}
	if advertised := cmp.Or(values["KAFKA_ADVERTISED_LISTENERS"], values[defaultListenersVariable]); advertised != "" {
		values["KAFKA_ADVERTISED_LISTENERS"] = advertised
		values["KAFKA_LISTENERS"] = advertisedHost.ReplaceAllString(advertised, "://0.0.0.0:")
	}
}

// protocolsIn lists the security protocols of the listeners that the variables name.
func protocolsIn(values map[string]string) string {
	mapped := map[string]string{}
	for _, entry := range listed(strings.ToUpper(values["KAFKA_LISTENER_SECURITY_PROTOCOL_MAP"]), ",") {
		name, protocol, _ := strings.Cut(entry, ":")
		mapped[strings.TrimSpace(name)] = protocol
	}
	var protocols []string
	for _, listener := range listed(strings.ToUpper(values["KAFKA_LISTENERS"]), ",") {
		name, _, _ := strings.Cut(listener, "://")
		protocols = append(protocols, cmp.Or(mapped[name], name))
	}
	return strings.Join(protocols, ",")
}

func isForBroker(name, value, protocols string, options *settings.Options) bool {
	switch {
	case name == "security.protocol", name == "compression.type" && strings.EqualFold(value, "none"):
		return false // in Kafka, only clients have these
	case protectsBroker.MatchString(name), isAbsentGuard(name), name == bootstrapName:
		return true
	case name == zooKeeperName: // which old clients have too
		return protocols != ""
	case strings.HasPrefix(name, "ssl."): // these names, and the next, are clients' too
		return strings.Contains(protocols, "SSL")
	case name == "sasl.jaas.config", name == "config.providers": // without which ${...} would pass for a password
		return strings.Contains(protocols, "SASL")
	}
	return options.Knows(name)
}

// under returns the variables' settings, followed by the overrides that beat them.
func (env *environment) under(overrides []string, own []settings.Setting) (all []string) {
	beaten := map[string]bool{}
	for _, setting := range own { // an older name would otherwise give way to the variable
		beaten[setting.Name] = setting.Alias != "" && slices.ContainsFunc(overrides, func(override string) bool {
			name, _, _ := strings.Cut(override, "=")
			return strings.TrimSpace(name) == setting.Alias
		})
	}
	for _, name := range slices.Sorted(maps.Keys(env.settings)) {
		if !beaten[name] {
			all = append(all, name+"="+env.settings[name])
		}
	}
	return append(all, overrides...)
}
