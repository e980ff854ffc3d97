package api

import (
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/examples/broker/internal/cluster/metadata"
	"github.com/sluice/sluice/examples/broker/internal/reject"
	"github.com/sluice/sluice/examples/broker/internal/replica/throttle"
)

// dynamicSettings are the brokers' settings that are kept in the metadata. Kafka's reassignment tool
// also clears the last, which has nothing to limit on a broker with one directory.
var dynamicSettings = []string{throttle.FollowerRate, throttle.LeaderRate, "replica.alter.log.dirs.io.max.bytes.per.second"}

// checkDynamic takes nil for a deletion, and returns the value to store.
func checkDynamic(name string, value *string) (*string, error) {
	if !slices.Contains(dynamicSettings, name) {
		return nil, reject.With(kerr.InvalidRequest, "broker setting %.64q cannot be altered this way: change the broker's file and send it SIGHUP. These can: %s",
			name, strings.Join(dynamicSettings, ", "))
	}
	if value == nil {
		return nil, nil
	}
	rate, err := strconv.ParseInt(strings.TrimSpace(*value), 10, 64)
	if err != nil || rate < 1 {
		return nil, reject.With(kerr.InvalidConfig, "%s must be a positive number of bytes a second, not %.64q", name, *value)
	}
	return new(strconv.FormatInt(rate, 10)), nil
}

// dynamicSettingsOf returns those in force for a broker, or for AllBrokers.
func dynamicSettingsOf(image *metadata.Image, id int32) (settings []Setting) {
	for _, name := range dynamicSettings {
		source := kmsg.ConfigSourceDynamicDefaultBrokerConfig
		if id != metadata.AllBrokers && image.BrokerConfigs(id)[name] != "" {
			source = kmsg.ConfigSourceDynamicBrokerConfig
		}
		if value := image.BrokerConfig(id, name); value != "" {
			settings = append(settings, Setting{Name: name, Value: &value, Source: source})
		}
	}
	return settings
}
