package node

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/examples/broker/internal/cluster/quorum"
	"github.com/sluice/sluice/planes/settings"
)

const (
	votersName             = "controller.quorum.voters"
	clusterIDName          = "cluster.id"
	foundingName           = "controller.quorum.founding.enable"
	foundingWaitName       = "controller.quorum.founding.wait.ms"
	rolesName              = "process.roles"
	heartbeatName          = "broker.heartbeat.interval.ms"
	sessionName            = "broker.session.timeout.ms"
	electionName           = "controller.quorum.election.timeout.ms"
	snapshotName           = "metadata.snapshot.entries"
	maxLagName             = "replica.lag.time.max.ms"
	fetchWaitName          = "replica.fetch.wait.max.ms"
	rebalanceName          = "auto.leader.rebalance.enable"
	rebalanceIntervalName  = "leader.imbalance.check.interval.seconds"
	uncleanName            = "unclean.leader.election.enable"
	controlledShutdownName = "controlled.shutdown.enable"

	brokerRole, controllerRole = "broker", "controller"
)

func clusterSettings() []settings.Setting {
	const hour = 3_600_000
	return []settings.Setting{
		{Name: votersName, Check: checkVoters, Type: kmsg.ConfigTypeList,
			Doc: "The quorum's voters, written as for `--voters`."},
		{Name: bootstrapName, Type: kmsg.ConfigTypeList,
			Doc: "Up to 32 control listeners, as `HOST:PORT,...`, at which the node looks for its cluster's voters."},
		{Name: clusterIDName, Check: checkClusterID,
			Doc: "The cluster that a new data directory founds or may join. The default is random."},
		{Name: foundingName, Default: "true", Check: checkBoolean,
			Doc: "Whether this voter may help to found a cluster."},
		{Name: foundingWaitName, Default: "15000", Check: between(0, math.MaxInt32),
			Doc: "How long a majority of voters with empty directories waits for the rest before it founds a cluster."},
		{Name: rolesName, Check: checkRoles, Type: kmsg.ConfigTypeList,
			Doc: "`broker`, `controller` or both. The default is `broker` if `--voters` omits the node, and otherwise both."},
		{Name: heartbeatName, Default: "250", Check: between(10, hour),
			Doc: "The time between a broker's heartbeats."},
		{Name: sessionName, Default: "2000", Check: between(100, hour),
			Doc: "How long a broker may be silent before it is fenced; at least three heartbeats."},
		{Name: electionName, Default: "500", Check: between(50, hour),
			Doc: "How long the controller may be silent before it is replaced."},
		{Name: snapshotName, Default: "8192", Check: between(1, math.MaxInt32),
			Doc: "The number of changes between snapshots of the metadata."},
		{Name: maxLagName, Default: "10000", Check: between(100, math.MaxInt32), Type: kmsg.ConfigTypeLong,
			Doc: "How long a follower may trail before it leaves the in-sync set."},
		{Name: fetchWaitName, Default: "500", Check: between(1, hour),
			Doc: "How long a follower's fetch waits, up to half of `replica.lag.time.max.ms`."},
		{Name: rebalanceName, Default: "true", Check: checkBoolean,
			Doc: "Whether leadership returns to preferred replicas."},
		{Name: rebalanceIntervalName, Default: "300", Check: between(1, math.MaxInt32), Type: kmsg.ConfigTypeLong,
			Doc: "How often leadership returns to preferred replicas."},
		{Name: controlledShutdownName, Default: "true", Check: checkBoolean, Live: true,
			Doc: "Whether a stopping node first hands over its duties."},
	}
}

func checkVoters(value string) error {
	_, err := quorum.ParseVoters(value)
	return err
}

func listed(value, separator string) (items []string) {
	for item := range strings.SplitSeq(value, separator) {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, item)
		}
	}
	return items
}

func checkRoles(value string) error {
	for _, role := range listed(value, ",") {
		if role != brokerRole && role != controllerRole {
			return errors.New("must be broker, controller or broker,controller")
		}
	}
	return nil
}

func givenVoters(s *settings.Settings) []quorum.Voter {
	given, _ := quorum.ParseVoters(s.Get(votersName))
	return given
}

// namesOthers reports whether the settings leave no doubt that the node will dial another.
func namesOthers(s *settings.Settings) bool {
	if given := givenVoters(s); given != nil {
		return len(given) > 1 || !includes(given, number(s, nodeIDName))
	}
	seeds := listed(s.Get(bootstrapName), ",")
	return len(seeds) > 1 || len(seeds) == 1 && isOnlyBroker(s)
}

func isOnlyBroker(s *settings.Settings) bool {
	roles := listed(s.Get(rolesName), ",")
	return roles != nil && !slices.Contains(roles, controllerRole)
}

func isBroker(s *settings.Settings) bool {
	roles := listed(s.Get(rolesName), ",")
	return roles == nil || slices.Contains(roles, brokerRole)
}

func checkCluster(s *settings.Settings) error {
	switch id := number(s, nodeIDName); {
	case isOnlyBroker(s) && (!namesOthers(s) || includes(givenVoters(s), id)):
		return fmt.Errorf("%s makes node %d only a broker, so --voters must list the controllers, and not this node", rolesName, id)
	case millis(s, sessionName) < 3*millis(s, heartbeatName):
		return fmt.Errorf("%s must be at least three times %s, which is %s", sessionName, heartbeatName, s.Get(heartbeatName))
	}
	return nil
}
