package logs

import (
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers/logs/internal/reject"
	"github.com/sluice/sluice/handlers/logs/topicapi"
	"github.com/sluice/sluice/handlers/logs/topicconfig"
)

func (v *view) TopicDefaults() topicconfig.Defaults { return v.e.opts.TopicDefaults }

// NodeSettings shows the options under the names of Kafka's broker settings.
func (v *view) NodeSettings(own bool) (settings []topicapi.Setting) {
	if !own {
		return nil
	}
	add := func(name, value, fallback string, kind kmsg.ConfigType, doc string) {
		value = topicconfig.Canonical(kind, value)
		var synonyms []topicapi.Synonym
		if value != fallback {
			synonyms = append(synonyms, topicapi.Synonym{Name: name, Value: &value, Source: kmsg.ConfigSourceStaticBrokerConfig})
		}
		if fallback != "" {
			synonyms = append(synonyms, topicapi.Synonym{Name: name, Value: &fallback, Source: kmsg.ConfigSourceDefaultConfig})
		}
		settings = append(settings, topicapi.Setting{
			Name: name, Value: &value, Source: synonyms[0].Source, Type: kind, Doc: doc, Synonyms: synonyms, ReadOnly: true,
		})
	}
	opts := &v.e.opts
	add("auto.create.topics.enable", strconv.FormatBool(!opts.NoAutoCreate), "true", kmsg.ConfigTypeBoolean,
		"Whether Metadata may create a topic.")
	add("default.replication.factor", "1", "1", kmsg.ConfigTypeInt, "The replicas of a topic whose creator does not say.")
	add("node.id", strconv.Itoa(int(v.id)), "", kmsg.ConfigTypeInt, "This node's id.")
	add("num.partitions", strconv.Itoa(opts.Partitions), "1", kmsg.ConfigTypeInt,
		"The partitions of a topic whose creator does not say.")
	for _, d := range topicconfig.Definitions() {
		if d.BrokerName != "" {
			add(d.BrokerName, v.TopicDefaults().Get(d.Name), d.Default, d.Type(), d.Doc)
		}
	}
	return settings
}

func (v *view) NodeConfigs(int32) map[string]string { return nil }

func (v *view) CheckNodeChange(topicconfig.Change) error {
	return reject.With(kerr.InvalidRequest, "a broker's settings cannot be altered while this server runs")
}
