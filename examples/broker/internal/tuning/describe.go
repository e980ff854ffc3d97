package tuning

import (
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers/logs/topicapi"
	"github.com/sluice/sluice/handlers/logs/topicconfig"
	"github.com/sluice/sluice/planes/settings"
)

// A layer is the values that come from one source.
type layer struct {
	source kmsg.ConfigSource
	values map[string]string
}

// layers are in order of precedence.
type layers []layer

func (f *InForce) described() *InForce {
	own := layer{kmsg.ConfigSourceDynamicBrokerConfig, f.withoutRefused(f.Stored.Own)}
	cluster := layer{kmsg.ConfigSourceDynamicDefaultBrokerConfig, f.withoutRefused(f.Stored.Cluster)}
	static := layer{kmsg.ConfigSourceStaticBrokerConfig, map[string]string{}}
	defaults := layer{kmsg.ConfigSourceDefaultConfig, map[string]string{}}
	for _, d := range f.Static.Describe() {
		if d.Given {
			static.values[d.Name] = d.Value
		}
		if d.Default != "" {
			defaults.values[d.Name] = d.Default
		}
	}
	declared := map[string]settings.Setting{}
	for _, d := range slices.Concat(f.Settings.Describe(), f.throttles()) {
		declared[d.Name] = d.Setting
		if !strings.HasPrefix(d.Name, "quota.") { // which are not Kafka's, and name users
			f.Own = append(f.Own, layers{own, cluster, static, defaults}.describe(d.Setting))
		}
	}
	cluster.values = f.Stored.Cluster
	for _, name := range slices.Sorted(maps.Keys(cluster.values)) {
		setting, known := declared[name]
		if !known { // such as one for a listener that this node lacks
			setting = settings.Setting{Name: name, Dynamic: true}
		}
		f.Cluster = append(f.Cluster, layers{cluster}.describe(setting))
	}
	return f
}

func (f *InForce) withoutRefused(values map[string]string) map[string]string {
	values = maps.Clone(values)
	maps.DeleteFunc(values, func(name, _ string) bool { return f.Refused[name] != nil })
	return values
}

func (all layers) describe(s settings.Setting) topicapi.Setting {
	described := topicapi.Setting{
		Name: s.Name, Source: kmsg.ConfigSourceDefaultConfig, Type: s.Type, Doc: s.Doc, ReadOnly: !s.Dynamic,
	}
	for _, l := range all {
		for _, name := range family(s.Name) {
			value, set := l.values[name]
			if !set || name != s.Name && described.Synonyms == nil { // as in Kafka, the list starts at the name asked for
				continue
			}
			synonym := topicapi.Synonym{Name: name, Source: l.source}
			if !s.Secret {
				synonym.Value = new(topicconfig.Canonical(s.Type, value))
			}
			described.Synonyms = append(described.Synonyms, synonym)
		}
	}
	if described.Synonyms != nil {
		described.Value, described.Source = described.Synonyms[0].Value, described.Synonyms[0].Source
	}
	return described
}
