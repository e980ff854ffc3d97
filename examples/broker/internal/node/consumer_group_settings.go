package node

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/examples/broker/internal/tuning"
	"github.com/sluice/sluice/handlers/groups"
	"github.com/sluice/sluice/planes/settings"
)

const (
	consumerSizeName    = "group.consumer.max.size"
	assignorsName       = "group.consumer.assignors"
	migrationPolicyName = "group.consumer.migration.policy"
	patternRefreshName  = "group.consumer.regex.refresh.interval.ms"

	consumerSession    spanName = "session.timeout.ms"
	consumerHeartbeat  spanName = "heartbeat.interval.ms"
	consumerAssignment spanName = "assignment.interval.ms"
)

// A spanName ends the names of three settings: a default for groups, and the bounds on a group's own.
type spanName string

func (n spanName) names() (value, least, most string) {
	return "group.consumer." + string(n), "group.consumer.min." + string(n), "group.consumer.max." + string(n)
}

func (n spanName) settings(value, least, most string, lowest int, doc string) []settings.Setting {
	valueName, leastName, mostName := n.names()
	check, bound := between(lowest, math.MaxInt32), "The bounds on a group's own `consumer."+string(n)+"`."
	return []settings.Setting{
		{Name: valueName, Default: value, Check: check, Doc: doc, Dynamic: n == consumerAssignment},
		{Name: leastName, Default: least, Check: check, Doc: bound},
		{Name: mostName, Default: most, Check: check, Doc: bound},
	}
}

func (n spanName) read(s *settings.Settings) groups.Span {
	orNone := func(name string) time.Duration { return cmp.Or(millis(s, name), -1) }
	value, least, most := n.names()
	return groups.Span{Default: orNone(value), Min: orNone(least), Max: orNone(most)}
}

func consumerSpanSettings() []settings.Setting {
	return slices.Concat(
		consumerSession.settings("45000", "45000", "60000", 1, "How long a KIP-848 member may be silent."),
		consumerHeartbeat.settings("5000", "5000", "15000", 1,
			"How often a KIP-848 member sends heartbeats."),
		consumerAssignment.settings("1000", "0", "15000", 0, "The least time between two runs of a group's assignor."),
	)
}

func consumerGroupSettings() []settings.Setting {
	policies := oneOf("bidirectional", "upgrade", "downgrade", "disabled")
	return slices.Concat(
		consumerSpanSettings(),
		[]settings.Setting{
			{
				Name: consumerSizeName, Default: "5000", Check: between(1, math.MaxInt32),
				Doc: "The most members of a KIP-848 group.",
			},
			{
				Name: assignorsName, Default: "uniform,range", Type: kmsg.ConfigTypeList,
				Doc: "The assignors that members may ask for. The first is the default.",
			},
			{
				Name: migrationPolicyName, Default: "bidirectional",
				Check: func(value string) error { return policies(strings.ToLower(value)) },
				Doc: "Which way a group with members may change protocol: " +
					"bidirectional, upgrade, downgrade or disabled.",
			},
			{
				Name: patternRefreshName, Default: "600000", Check: between(10_000, math.MaxInt32),
				Doc: "How often subscription patterns are matched again.",
			},
		})
}

// assignorsIn takes Kafka's class names too.
func assignorsIn(list string) (names []string) {
	for name := range strings.SplitSeq(list, ",") {
		name = strings.TrimPrefix(strings.TrimSpace(name), "org.apache.kafka.coordinator.group.assignor.")
		names = append(names, strings.ToLower(strings.TrimSuffix(name, "Assignor")))
	}
	return names
}

func checkAssignors(list string) error {
	if slices.ContainsFunc(assignorsIn(list), isUnknownAssignor) {
		return errors.New("must be a list of uniform and range")
	}
	return nil
}

func isUnknownAssignor(name string) bool { return name != "uniform" && name != "range" }

func checkConsumerGroups(s *settings.Settings) error {
	for _, span := range []spanName{consumerSession, consumerHeartbeat, consumerAssignment} {
		value, least, most := span.names()
		if n := number(s, value); n < number(s, least) || n > number(s, most) {
			return fmt.Errorf("%s is %d, but must be from %s (%s) to %s (%s)",
				value, n, least, s.Get(least), most, s.Get(most))
		}
	}
	heartbeat, _, _ := consumerHeartbeat.names()
	session, _, _ := consumerSession.names()
	if number(s, heartbeat) >= number(s, session) {
		return fmt.Errorf("%s must be less than %s", heartbeat, session)
	}
	return nil
}

func consumerLimits(s *settings.Settings) groups.ConsumerLimits {
	policy := strings.ToLower(s.Get(migrationPolicyName))
	return groups.ConsumerLimits{
		Session: consumerSession.read(s), Heartbeat: consumerHeartbeat.read(s), Assignment: consumerAssignment.read(s),
		MaxMembers:     int(number(s, consumerSizeName)),
		Assignors:      slices.DeleteFunc(assignorsIn(s.Get(assignorsName)), isUnknownAssignor),
		NoUpgrade:      policy == "downgrade" || policy == "disabled",
		NoDowngrade:    policy == "upgrade" || policy == "disabled",
		PatternRefresh: millis(s, patternRefreshName),
	}
}

// liveConsumerLimits follows the one default that the API can change.
func (n *node) liveConsumerLimits(s *settings.Settings) groups.ConsumerLimits {
	limits := consumerLimits(s)
	limits.AssignmentNow = func() time.Duration { return millis(n.settings.Load(), tuning.AssignmentIntervalName) }
	return limits
}
