package tuning

import (
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sluice/sluice/examples/broker/internal/cluster/metadata"
	"github.com/sluice/sluice/examples/broker/internal/reject"
	"github.com/sluice/sluice/handlers/logs/topicconfig"
)

const (
	// maxChanges bounds the settings that one change may name, and maxValueBytes each value.
	maxChanges    = 256
	maxValueBytes = 16 << 10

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
	before := apply(f.Static, stored)
	if stored.Own = changed; *change.Broker == metadata.AllBrokers {
		stored.Cluster = changed
	}
	after := apply(f.Static, stored)
	for _, name := range slices.Sorted(maps.Keys(after.Refused)) {
		if slices.Contains(set, name) || before.Refused[name] == nil {
			return reject.With(kerr.InvalidRequest, "%v", after.Refused[name])
		}
	}
	if topicconfig.Validate(before.TopicDefaults, nil) == nil {
		return topicconfig.Validate(after.TopicDefaults, nil)
	}
	return nil
}
