package node

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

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
		{Name: votersName, Check: checkVoters},
		{Name: clusterIDName, Check: checkClusterID},
		{Name: foundingName, Default: "true", Check: checkBoolean},
		{Name: foundingWaitName, Default: "15000", Check: between(0, math.MaxInt32)},
		{Name: rolesName, Check: checkRoles},
		{Name: heartbeatName, Default: "250", Check: between(10, hour)},
		{Name: sessionName, Default: "2000", Check: between(100, hour)},
		{Name: electionName, Default: "500", Check: between(50, hour)},
		{Name: snapshotName, Default: "8192", Check: between(1, math.MaxInt32)},
		{Name: maxLagName, Default: "10000", Check: between(100, math.MaxInt32)},
		{Name: fetchWaitName, Default: "500", Check: between(1, hour)},
		{Name: rebalanceName, Default: "true", Check: checkBoolean},
		{Name: rebalanceIntervalName, Default: "300", Check: between(1, math.MaxInt32)},
		{Name: controlledShutdownName, Default: "true", Check: checkBoolean, Live: true},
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

// voters returns the node itself if none are given. It needs no address, as it is never dialled.
func voters(s *settings.Settings) []quorum.Voter {
	if given, _ := quorum.ParseVoters(s.Get(votersName)); given != nil {
		return given
	}
	return []quorum.Voter{{ID: number(s, nodeIDName)}}
}

func isVoter(s *settings.Settings) bool {
	return slices.ContainsFunc(voters(s), func(v quorum.Voter) bool { return v.ID == number(s, nodeIDName) })
}

func isBroker(s *settings.Settings) bool {
	roles := listed(s.Get(rolesName), ",")
	return roles == nil || slices.Contains(roles, brokerRole)
}

func checkCluster(s *settings.Settings) error {
	roles, id := listed(s.Get(rolesName), ","), number(s, nodeIDName)
	switch controls := slices.Contains(roles, controllerRole); {
	case controls && !isVoter(s):
		return fmt.Errorf("%s makes node %d a controller, but it is not in --voters", rolesName, id)
	case roles != nil && !controls && isVoter(s):
		return fmt.Errorf("%s makes node %d only a broker, so --voters must list the controllers, and not this node", rolesName, id)
	case millis(s, sessionName) < 3*millis(s, heartbeatName):
		return fmt.Errorf("%s must be at least three times %s, which is %s", sessionName, heartbeatName, s.Get(heartbeatName))
	}
	return nil
}
