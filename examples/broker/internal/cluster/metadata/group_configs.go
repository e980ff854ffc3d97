package metadata

import (
	"cmp"
	"slices"
)

// A configuredGroup is a group's own settings. It never changes.
type configuredGroup struct {
	ID      string
	Configs map[string]string
}

// GroupConfigs returns a group's own settings, if it has any.
func (m *Image) GroupConfigs(id string) map[string]string {
	if g := m.groups.Get(id); g != nil {
		return g.Configs
	}
	return nil
}

// ConfiguredGroups returns the id of each group that has settings.
func (m *Image) ConfiguredGroups() (ids []string) {
	for g := range m.groups.Values() {
		ids = append(ids, g.ID)
	}
	return ids
}

func (m *Image) sortedGroups() []*configuredGroup {
	return slices.SortedFunc(m.groups.Values(), func(a, b *configuredGroup) int { return cmp.Compare(a.ID, b.ID) })
}

func (d *draft) alterGroupConfigs(change ConfigChange) error {
	configs, err := change.AppliedToGroup(d.GroupConfigs(change.Group), d.groups.Len())
	if err == nil {
		d.putGroups(&configuredGroup{change.Group, configs})
	}
	return err
}

func (d *draft) putGroups(groups ...*configuredGroup) {
	for _, g := range groups {
		switch {
		case g == nil: // only in a damaged snapshot
		case len(g.Configs) == 0:
			d.groups = d.groups.Without(g.ID)
		default:
			d.groups = d.groups.With(g.ID, g)
		}
	}
}

func isOfGroup(change ConfigChange) bool { return change.Group != "" }
