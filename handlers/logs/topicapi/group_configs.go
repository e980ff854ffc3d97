package topicapi

import (
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers/groups"
	"github.com/sluice/sluice/handlers/logs/internal/reject"
	"github.com/sluice/sluice/handlers/logs/topicconfig"
)

// A GroupView is a [View] of a cluster whose groups can have settings of their own.
type GroupView interface {
	// GroupLimits gives the defaults and bounds of those settings.
	GroupLimits() groups.ConsumerLimits

	// GroupConfigs returns the settings that are stored for a group. They never change.
	GroupConfigs(id string) map[string]string

	// ConfiguredGroups returns the id of each group that has any.
	ConfiguredGroups() []string
}

func groupViewOf(view View, id string) (GroupView, error) {
	v, hasGroups := view.(GroupView)
	switch {
	case !hasGroups:
		return nil, errResourceType
	case id == "" || !utf8.ValidString(id):
		return nil, reject.With(kerr.InvalidRequest, "the group's id is empty, or not UTF-8")
	}
	return v, nil
}

func groupSettings(view View, id string) (settings []Setting, _ error) {
	v, err := groupViewOf(view, id)
	if err != nil {
		return nil, err
	}
	own := v.GroupConfigs(id)
	servers, kafkas := v.GroupLimits().DefaultSettings(), groups.ConsumerLimits{}.DefaultSettings()
	for _, name := range slices.Sorted(maps.Keys(servers)) {
		var synonyms []Synonym
		if value, isSet := own[name]; isSet {
			synonyms = append(synonyms, Synonym{Name: name, Value: &value, Source: kmsg.ConfigSourceGroupConfig})
		}
		if value := servers[name]; value != kafkas[name] {
			synonyms = append(synonyms,
				Synonym{Name: "group." + name, Value: &value, Source: kmsg.ConfigSourceStaticBrokerConfig})
		}
		synonyms = append(synonyms,
			Synonym{Name: "group." + name, Value: new(kafkas[name]), Source: kmsg.ConfigSourceDefaultConfig})
		settings = append(settings, Setting{
			Name: name, Value: synonyms[0].Value, Source: synonyms[0].Source, Type: kmsg.ConfigTypeInt,
			Doc: "Replaces the server's group." + name + " for this group.", Synonyms: synonyms,
		})
	}
	return settings, nil
}

func planGroupConfigs(view View, id string, planned *topicconfig.Change) error {
	v, err := groupViewOf(view, id)
	if err != nil {
		return err
	}
	planned.Group = id
	known := v.GroupLimits().DefaultSettings()
	for name, value := range planned.Values {
		if value != nil {
			planned.Values[name] = new(strings.TrimSpace(*value))
		} else if known[name] == "" {
			return reject.With(kerr.InvalidConfig, "a group has no setting %.64q", name)
		}
	}
	configs, _ := planned.AppliedTo(v.GroupConfigs(id))
	if err := v.GroupLimits().CheckSettings(configs); err != nil {
		return reject.With(kerr.InvalidConfig, "%v", err)
	}
	return nil
}
