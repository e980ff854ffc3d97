package tuning

import (
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/examples/broker/internal/reject"
	"github.com/sluice/sluice/examples/broker/internal/replica/throttle"
	"github.com/sluice/sluice/planes/settings"
)

// Throttles declares the settings that exist only in the metadata, at any feature level. Kafka's
// reassignment tool also clears the last.
var Throttles = []settings.Setting{
	throttleSetting(throttle.FollowerRate, "How many bytes a second throttled replicas may fetch."),
	throttleSetting(throttle.LeaderRate, "How many bytes a second throttled replicas may be sent."),
	throttleSetting("replica.alter.log.dirs.io.max.bytes.per.second", "This is stored and has no effect."),
}

func throttleSetting(name, doc string) settings.Setting {
	return settings.Setting{Name: name, Doc: doc, Type: kmsg.ConfigTypeLong, Dynamic: true}
}

func isThrottle(name string) bool {
	return slices.ContainsFunc(Throttles, func(s settings.Setting) bool { return s.Name == name })
}

func checkThrottle(name, value string) error {
	if rate, err := strconv.ParseInt(value, 10, 64); err != nil || rate < 1 {
		return reject.With(kerr.InvalidConfig, "%s must be a positive number of bytes a second, not %.64q", name, value)
	}
	return nil
}

// throttles returns those that are set, which are all that Kafka shows.
func (f *InForce) throttles() (set []settings.Description) {
	for _, s := range Throttles {
		if f.Stored.Own[s.Name] != "" || f.Stored.Cluster[s.Name] != "" {
			set = append(set, settings.Description{Setting: s})
		}
	}
	return set
}
