package api

import "github.com/sluice/sluice/handlers/groups"

// These make a view a topicapi.GroupView.

func (v view) GroupLimits() groups.ConsumerLimits { return v.call.ConsumerGroups }

func (v view) GroupConfigs(id string) map[string]string { return v.image.GroupConfigs(id) }

func (v view) ConfiguredGroups() []string { return v.image.ConfiguredGroups() }
