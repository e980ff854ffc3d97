package tuning

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sluice/sluice/examples/broker/internal/cluster/metadata"
	"github.com/sluice/sluice/examples/broker/internal/reject"
	"github.com/sluice/sluice/handlers/logs/topicconfig"
	"github.com/sluice/sluice/planes/settings"
)

const (
	// maxChanges bounds the settings that one change may name, and maxValueBytes each value.
	maxChanges    = 256
	maxValueBytes = 16 << 10

	// AssignmentIntervalName is the one default for groups that Kafka changes at run time.
	AssignmentIntervalName = "group.consumer.assignment.interval.ms"

	// overridesName may be empty, to do without those in the file.
	overridesName = "max.connections.per.ip.overrides"
)

// Check refuses a change to a broker's stored settings unless this node could run with the result. It
// trims the values. Deleting a setting that is not stored is always allowed.
func (f *InForce) Check(image *metadata.Image, change metadata.ConfigChange) error {
	if len(change.Values) > maxChanges {
		return reject.With(kerr.PolicyViolation, "a change may name at most %d of a broker's settings", maxChanges)
	}
	var set []string
	for _, name := range slices.Sorted(maps.Keys(change.Values)) {
		if change.Values[name] == nil {
			continue
		}
		change.Values[name] = new(strings.TrimSpace(*change.Values[name]))
		if err := checkValue(*change.Broker, name, *change.Values[name]); err != nil {
			return err
		}
		if !isThrottle(name) {
			set = append(set, name)
		}
	}
	if err := f.checkOutcome(image, change, set); err != nil {
		return err
	}
	if len(set) > 0 && image.Level() < metadata.SecondLevel {
		return errNeedsLevel(kerr.InvalidRequest, set[0])
	}
	return nil
}

func checkValue(broker int32, name, value string) error {
	switch {
	case len(value) > maxValueBytes:
		return reject.With(kerr.InvalidRequest, "%.200q has %d bytes and the limit is %d", name, len(value), maxValueBytes)
	case isThrottle(name):
		return checkThrottle(name, value)
	case value == "" && name != overridesName && name != "log.cleanup.policy":
		return reject.With(kerr.InvalidRequest, "%.200q must not be empty; delete it instead", name)
	case broker == metadata.AllBrokers && settings.AboutListeners(name):
		return reject.With(kerr.InvalidRequest, "%.200s can be altered for one broker, but not for all", name)
	case broker != metadata.AllBrokers && slices.Contains(clusterWide, name):
		return reject.With(kerr.InvalidConfig, "%s can be altered for all brokers, but not for one", name)
	}
	return nil
}

// checkOutcome lets a fault that was there before stand, so that it does not block every other change.
func (f *InForce) checkOutcome(image *metadata.Image, change metadata.ConfigChange, set []string) error {
	stored := StoredFor(*change.Broker, image)
	changed, err := change.AppliedTo(stored.Own)
	if err != nil {
		return err
	}
	wanted := Stored{Cluster: stored.Cluster, Own: changed}
	if *change.Broker == metadata.AllBrokers {
		wanted.Cluster = changed
	}
	ofListeners := setsListeners(change) || !maps.Equal(stored.Listeners(), wanted.Listeners())
	var before, after *InForce
	switch {
	case ofListeners && !f.isOwn(change):
		return reject.With(kerr.InvalidRequest, "ask broker %d itself to change its listeners", *change.Broker)
	case ofListeners:
		before, after = f.with(stored), apply(f.Static, wanted, secure(f.Static, wanted.Listeners()))
	default:
		before, after = apply(f.Static, stored, f.secured), apply(f.Static, wanted, f.secured)
	}
	for _, name := range slices.Sorted(maps.Keys(after.Refused)) {
		if slices.Contains(set, name) || before.Refused[name] == nil {
			return reject.With(kerr.InvalidRequest, "%v", after.Refused[name])
		}
	}
	if ofListeners {
		if err := f.Host.Admit(after.Settings); err != nil {
			return reject.With(kerr.InvalidRequest, "%v", err)
		}
	}
	if err := checkAssignmentInterval(after.Settings); err != nil && slices.Contains(set, AssignmentIntervalName) {
		return reject.With(kerr.InvalidRequest, "%v", err)
	}
	if topicconfig.Validate(before.TopicDefaults, nil) == nil {
		return topicconfig.Validate(after.TopicDefaults, nil)
	}
	return nil
}

func checkAssignmentInterval(s *settings.Settings) error {
	number := func(name string) int {
		n, _ := strconv.Atoi(s.Get(name))
		return n
	}
	least := number("group.consumer.min.assignment.interval.ms")
	most := number("group.consumer.max.assignment.interval.ms")
	if n := number(AssignmentIntervalName); n < least || n > most {
		return fmt.Errorf("%s must be from %d to %d", AssignmentIntervalName, least, most)
	}
	return nil
}

// Committed follows a change that has been stored. As in Kafka, setting a store's path again reads its file again.
func (f *InForce) Committed(change metadata.ConfigChange) {
	if f.isOwn(change) && setsListeners(change) {
		f.Host.Reread()
	}
}

func (f *InForce) isOwn(change metadata.ConfigChange) bool {
	return f.Host != nil && change.Broker != nil && *change.Broker == f.Host.ID
}

func setsListeners(change metadata.ConfigChange) bool {
	for name, value := range change.Values {
		if value != nil && settings.AboutListeners(name) {
			return true
		}
	}
	return false
}
