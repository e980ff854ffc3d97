package tuning

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers/logs/topicconfig"
	"github.com/sluice/sluice/planes/settings"
)

// clusterWide are the defaults that the controller goes by. A node gives it the file's as it starts.
var clusterWide = []string{"min.insync.replicas", "unclean.leader.election.enable"}

// A period is one of the names under which a broker may be given a default that is a time.
type period struct {
	name, fallback string
	unit           time.Duration
	least          int64
}

// periods are by the topic's name for the setting. The first that has a value counts.
var periods = map[string][]period{
	"retention.ms": {
		{"log.retention.ms", "", time.Millisecond, math.MinInt32},
		{"log.retention.minutes", "", time.Minute, math.MinInt32},
		{"log.retention.hours", "168", time.Hour, math.MinInt32},
	},
	"segment.ms": {
		{"log.roll.ms", "", time.Millisecond, 1},
		{"log.roll.hours", "168", time.Hour, 1},
	},
	"segment.jitter.ms": {
		{"log.roll.jitter.ms", "", time.Millisecond, 0},
		{"log.roll.jitter.hours", "0", time.Hour, 0},
	},
	"flush.ms": {
		{"log.flush.interval.ms", "", time.Millisecond, 0},
		{"log.flush.scheduler.interval.ms", "9223372036854775807", time.Millisecond, 0},
	},
}

// TopicDefaultSettings declares the broker's settings that are topics' defaults.
func TopicDefaultSettings() (own []settings.Setting) {
	for _, d := range topicconfig.Definitions() {
		setting := settings.Setting{
			Name: d.BrokerName, Default: d.Default, Check: d.Check, Type: d.Type(),
			Doc: "The default for a topic's `" + d.Name + "`.", Dynamic: true, Live: !slices.Contains(clusterWide, d.Name),
		}
		if d.BrokerName != "" && periods[d.Name] == nil {
			own = append(own, setting)
		}
		for i, p := range periods[d.Name] {
			setting.Name, setting.Default, setting.Check, setting.Type = p.name, p.fallback, p.check, p.kind()
			if i > 0 {
				setting.Doc, setting.Dynamic = "Applies if `"+periods[d.Name][i-1].name+"` is unset.", false
			}
			own = append(own, setting)
		}
	}
	return own
}

func (p period) kind() kmsg.ConfigType {
	if p.unit == time.Millisecond {
		return kmsg.ConfigTypeLong
	}
	return kmsg.ConfigTypeInt
}

func (p period) check(value string) error {
	most := int64(math.MaxInt64)
	if p.kind() == kmsg.ConfigTypeInt {
		most = math.MaxInt32
	}
	if n, err := strconv.ParseInt(value, 10, 64); err != nil || n < p.least || n > most {
		return fmt.Errorf("must be a whole number from %d to %d", max(p.least, -1), most)
	}
	return nil
}

// topicDefaults holds only the values that differ from the built-in ones.
func topicDefaults(s *settings.Settings) topicconfig.Defaults {
	defaults := topicconfig.Defaults{}
	for _, d := range topicconfig.Definitions() {
		if d.BrokerName == "" {
			continue
		}
		value := s.Get(d.BrokerName)
		for _, p := range periods[d.Name] {
			if n, err := strconv.ParseInt(s.Get(p.name), 10, 64); err == nil {
				value = strconv.FormatInt(max(n*p.unit.Milliseconds(), -1), 10) // any negative time is for ever
				break
			}
		}
		if value = topicconfig.Canonical(d.Type(), value); value != d.Default {
			defaults[d.Name] = value
		}
	}
	return defaults
}

// family returns a setting's name, and those of the settings that count if it has no value.
func family(name string) []string {
	names := []string{name}
	for _, units := range periods {
		if i := slices.IndexFunc(units, func(p period) bool { return p.name == name }); i >= 0 {
			for _, p := range units[i+1:] {
				names = append(names, p.name)
			}
		}
	}
	return names
}
