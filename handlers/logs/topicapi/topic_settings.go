package topicapi

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers/logs/topicconfig"
)

// settingsBytes is roughly the memory that it takes to describe and encode one topic's settings.
const settingsBytes = 12 << 10

// topicSettings are all of a topic's, in order of name.
type topicSettings []Setting

// inheritedSettings returns those of a topic that sets none. Their sources and synonyms are the node's.
func inheritedSettings(view View) (settings topicSettings) {
	defaults, synonyms := view.TopicDefaults(), map[string][]Synonym{}
	for _, setting := range view.NodeSettings(true) {
		synonyms[setting.Name] = setting.Synonyms
	}
	for _, d := range topicconfig.Definitions() {
		setting := Setting{
			Name: d.Name, Value: new(topicconfig.Canonical(d.Type(), defaults.Get(d.Name))),
			Source: kmsg.ConfigSourceDefaultConfig, Type: d.Type(), Doc: d.Doc, Synonyms: synonyms[d.BrokerName],
		}
		if len(setting.Synonyms) > 0 {
			setting.Source = setting.Synonyms[0].Source
		}
		settings = append(settings, setting)
	}
	return settings
}

// with returns a copy in which a topic's own values are in force.
func (inherited topicSettings) with(overrides map[string]string) topicSettings {
	settings := slices.Clone(inherited)
	for i := range settings {
		s := &settings[i]
		if value, overridden := overrides[s.Name]; overridden {
			s.Value, s.Source = new(topicconfig.Canonical(s.Type, value)), kmsg.ConfigSourceDynamicTopicConfig
			s.Synonyms = slices.Concat([]Synonym{{Name: s.Name, Value: s.Value, Source: s.Source}}, s.Synonyms)
		}
	}
	return settings
}

// toStore returns a topic's value in the one spelling that is kept, so that whatever reads it need know no other.
// A bad name or value is left for topicconfig.Validate to refuse.
func (s *Server) toStore(name, value string) (string, error) {
	definition, known := topicconfig.Lookup(name)
	if !known || definition.Check(value) != nil {
		return value, nil //nolint:nilerr // see above
	}
	value = topicconfig.Canonical(definition.Type(), value)
	if s.AdmitSetting != nil {
		return value, s.AdmitSetting(name, value)
	}
	return value, nil
}
