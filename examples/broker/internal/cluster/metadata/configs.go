package metadata

import (
	"cmp"
	"maps"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sluice/sluice/examples/broker/internal/reject"
	"github.com/sluice/sluice/handlers/logs/topicconfig"
)

// AllBrokers stands for a broker's id in the settings that are the whole cluster's defaults.
const AllBrokers = topicconfig.AllBrokers

// A ConfigChange alters the settings of Broker or Group if one is set, and otherwise those of a topic.
type ConfigChange = topicconfig.Change

// BrokerConfig returns a broker's dynamic value for a setting, or else the cluster's, or else "".
func (m *Image) BrokerConfig(id int32, name string) string {
	return cmp.Or(m.brokerConfigs[id][name], m.brokerConfigs[AllBrokers][name])
}

// BrokerConfigs returns the dynamic settings of exactly this id, which may be AllBrokers.
func (m *Image) BrokerConfigs(id int32) map[string]string { return m.brokerConfigs[id] }

func (d *draft) alterConfigs(change ConfigChange) error {
	if isOfGroup(change) {
		return d.alterGroupConfigs(change)
	}
	if change.Broker != nil {
		return d.alterBrokerConfigs(*change.Broker, change)
	}
	t := d.TopicByID(change.TopicID)
	if t == nil {
		return errNoTopic
	}
	configs, err := change.AppliedTo(t.Configs)
	if err == nil {
		t = d.edit(t)
		t.Configs = configs
		d.settle(t) // unclean elections may just have been allowed
	}
	return err
}

func (d *draft) alterBrokerConfigs(id int32, change ConfigChange) error {
	if _, known := d.brokers[id]; !known && id != AllBrokers {
		return reject.With(kerr.BrokerIDNotRegistered, "broker %d is not registered", id)
	}
	configs, err := change.AppliedTo(d.brokerConfigs[id])
	if err == nil {
		before := d.defaultRules()
		all := map[int32]map[string]string{}
		maps.Copy(all, d.brokerConfigs)
		all[id] = configs
		if d.brokerConfigs = all; d.defaultRules() != before {
			d.settleAll()
		}
	}
	return err
}
