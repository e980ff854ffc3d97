package logs

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/sluice/sluice/handlers/groups"
	"github.com/sluice/sluice/handlers/journal"
	"github.com/sluice/sluice/handlers/logs/topicconfig"
)

// groupPrefix and a group's id are the catalog's key for its settings.
const groupPrefix = "group/"

func (c *catalog) loadGroupConfigs() error {
	c.groupConfigs = map[string]map[string]string{}
	for key, e := range c.table.live {
		if id, isGroup := strings.CutPrefix(key, groupPrefix); isGroup {
			var configs map[string]string
			if err := json.Unmarshal(e.Value, &configs); err != nil {
				return fmt.Errorf("the stored settings of group %.64q: %w", id, err)
			}
			c.groupConfigs[id] = configs
		}
	}
	return nil
}

func (c *catalog) configsOfGroup(id string) map[string]string {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.groupConfigs[id]
}

func (d draft) configureGroup(change topicconfig.Change) error {
	configs, err := change.AppliedToGroup(d.groupConfigs[change.Group], len(d.groupConfigs))
	if err != nil || d.validateOnly || maps.Equal(configs, d.groupConfigs[change.Group]) {
		return err
	}
	record := journal.Record{Key: []byte(groupPrefix + change.Group)}
	if len(configs) > 0 {
		record.Value = encode(configs)
	}
	if _, err := d.table.put([]journal.Record{record}); err != nil {
		return err
	}
	d.groupConfigs[change.Group] = configs
	if len(configs) == 0 {
		delete(d.groupConfigs, change.Group)
	}
	return nil
}

// These make a view a [topicapi.GroupView].

func (v *view) GroupLimits() groups.ConsumerLimits { return v.e.opts.Groups.Consumer }

func (v *view) GroupConfigs(id string) map[string]string { return v.e.catalog.configsOfGroup(id) }

func (v *view) ConfiguredGroups() []string {
	c := v.e.catalog
	c.mu.RLock()
	defer c.mu.RUnlock()
	return slices.Collect(maps.Keys(c.groupConfigs))
}
