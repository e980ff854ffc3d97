package conform

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const heartbeatSetting = "consumer.heartbeat.interval.ms"

// configure sets one of the group's settings, or deletes it if value is nil.
func (g *group) configure(name string, value *string) int16 {
	edit := kmsg.IncrementalAlterConfigsRequestResourceConfig{Name: name, Value: value}
	if value == nil {
		edit.Op = kmsg.IncrementalAlterConfigOpDelete
	}
	return one(g.t, "resources", call(g.t.controller(), &kmsg.IncrementalAlterConfigsRequest{
		Resources: []kmsg.IncrementalAlterConfigsRequestResource{{
			ResourceType: kmsg.ConfigResourceTypeGroupConfig, ResourceName: g.name,
			Configs: []kmsg.IncrementalAlterConfigsRequestResourceConfig{edit},
		}},
	}).Resources).ErrorCode
}

func (g *group) setting(name string) kmsg.DescribeConfigsResponseResourceConfig {
	described := one(g.t, "resources", call(g.conn(), &kmsg.DescribeConfigsRequest{
		Resources: []kmsg.DescribeConfigsRequestResource{
			{ResourceType: kmsg.ConfigResourceTypeGroupConfig, ResourceName: g.name, ConfigNames: []string{name}},
		},
	}).Resources)
	g.t.code("DescribeConfigs", described.ErrorCode, nil)
	return one(g.t, "settings", described.Configs)
}

func (g *group) isListedAsConfigured() bool {
	g.t.need(kmsg.ListConfigResources, 1)
	kinds := []int8{int8(kmsg.ConfigResourceTypeGroupConfig)}
	resp := call(g.conn(), &kmsg.ListConfigResourcesRequest{ResourceTypes: kinds})
	g.t.code("ListConfigResources", resp.ErrorCode, nil)
	return slices.ContainsFunc(resp.ConfigResources, func(r kmsg.ListConfigResourcesResponseConfigResource) bool {
		return r.Name == g.name && r.Type == kinds[0]
	})
}

var groupConfigRules = []Case{
	rule("IncrementalAlterConfigs/group",
		"a group's own heartbeat interval is described, listed and used", func(t *trial) {
			g := t.newConsumerGroup()
			t.check(g.setting(heartbeatSetting).Source != kmsg.ConfigSourceGroupConfig,
				"a new group has a setting of its own")
			t.code("IncrementalAlterConfigs", g.configure(heartbeatSetting, new("7001")), nil)
			t.cleanups = append(t.cleanups, func() {
				t.code("deleting the setting", g.configure(heartbeatSetting, nil), nil)
			})
			t.eventually("the setting", func() bool { return text(g.setting(heartbeatSetting).Value) == "7001" })
			equal(t, "its source", g.setting(heartbeatSetting).Source, kmsg.ConfigSourceGroupConfig)
			t.eventually("the group to be listed", g.isListedAsConfigured)
			c := g.newConsumer("topic")
			t.eventually("the interval", func() bool {
				c.beat()
				return c.interval == 7001
			})
		}),
	rule("IncrementalAlterConfigs/bad-group-setting",
		"an unknown or excessive group setting gets INVALID_CONFIG", func(t *trial) {
			g := t.newConsumerGroup()
			t.code("an unknown name", g.configure("consumer.nothing", new("1")), kerr.InvalidConfig)
			t.code("a word", g.configure(heartbeatSetting, new("soon")), kerr.InvalidConfig)
			t.code("an interval of a day", g.configure(heartbeatSetting, new("86400000")), kerr.InvalidConfig)
		}),
	rule("ListConfigResources/unknown-type", "an unknown type of resource gets UNSUPPORTED_VERSION", func(t *trial) {
		t.need(kmsg.ListConfigResources, 1)
		resp := call(t.bootstrap(), &kmsg.ListConfigResourcesRequest{ResourceTypes: []int8{3}})
		t.code("ListConfigResources", resp.ErrorCode, kerr.UnsupportedVersion)
	}),
}
