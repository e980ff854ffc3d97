package conform

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	retention = "retention.ms"
	longTime  = "987654321" // which no server has as its default
)

func useDescribeConfigs(t *trial) {
	tp := t.newTopic(retention + "=" + longTime)
	tp.awaitRetention(true)
	if t.version(kmsg.DescribeConfigs) >= 1 {
		equal(t, "the setting's source", one(t, "settings", tp.describe(retention).Configs).Source, kmsg.ConfigSourceDynamicTopicConfig)
	}
}

func useIncrementalAlterConfigs(t *trial) {
	tp := t.newTopic()
	t.code("setting it", tp.alter(kmsg.IncrementalAlterConfigOpSet, retention, longTime), nil)
	tp.awaitRetention(true)
	t.code("deleting it", tp.alter(kmsg.IncrementalAlterConfigOpDelete, retention, ""), nil)
	tp.awaitRetention(false)
}

func useAlterConfigs(t *trial) {
	tp := t.newTopic()
	req := &kmsg.AlterConfigsRequest{Resources: []kmsg.AlterConfigsRequestResource{{
		ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: tp.name,
		Configs: []kmsg.AlterConfigsRequestResourceConfig{{Name: retention, Value: new(longTime)}},
	}}}
	t.code("AlterConfigs", one(t, "resources", call(t.controller(), req).Resources).ErrorCode, nil)
	tp.awaitRetention(true)
}

func (tp *topic) describe(setting string) kmsg.DescribeConfigsResponseResource {
	req := &kmsg.DescribeConfigsRequest{Resources: []kmsg.DescribeConfigsRequestResource{{
		ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: tp.name, ConfigNames: []string{setting},
	}}}
	return one(tp.t, "resources", call(tp.conn(), req).Resources)
}

func (tp *topic) setting(name string) string {
	described := tp.describe(name)
	tp.t.code("DescribeConfigs", described.ErrorCode, nil)
	return text(one(tp.t, "settings", described.Configs).Value)
}

func (tp *topic) awaitRetention(long bool) {
	tp.t.eventually("DescribeConfigs to show the change", func() bool { return (tp.setting(retention) == longTime) == long })
}

func (tp *topic) alter(op kmsg.IncrementalAlterConfigOp, name, value string) int16 {
	req := &kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{{
		ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: tp.name,
		Configs: []kmsg.IncrementalAlterConfigsRequestResourceConfig{{Name: name, Op: op, Value: &value}},
	}}}
	return one(tp.t, "resources", call(tp.t.controller(), req).Resources).ErrorCode
}

var configRules = []Case{
	rule("DescribeConfigs/unknown-topic", "an unknown topic gets UNKNOWN_TOPIC_OR_PARTITION", func(t *trial) {
		t.code("DescribeConfigs", t.absentTopic().describe(retention).ErrorCode, kerr.UnknownTopicOrPartition)
	}),
	rule("IncrementalAlterConfigs/unknown-topic", "an unknown topic gets UNKNOWN_TOPIC_OR_PARTITION", func(t *trial) {
		t.code("the change", t.absentTopic().alter(kmsg.IncrementalAlterConfigOpSet, retention, longTime), kerr.UnknownTopicOrPartition)
	}),
	rule("IncrementalAlterConfigs/bad-value", "a bad value gets INVALID_CONFIG", func(t *trial) {
		t.code("the change", t.newTopic().alter(kmsg.IncrementalAlterConfigOpSet, retention, "soon"), kerr.InvalidConfig)
	}),
	rule("IncrementalAlterConfigs/lists", "an item can be appended to a list and subtracted from it", func(t *trial) {
		const policy = "cleanup.policy"
		tp := t.newTopic(policy + "=delete")
		t.code("appending", tp.alter(kmsg.IncrementalAlterConfigOpAppend, policy, "compact"), nil)
		t.code("subtracting", tp.alter(kmsg.IncrementalAlterConfigOpSubtract, policy, "delete"), nil)
		t.eventually("the list to be only compact", func() bool { return tp.setting(policy) == "compact" })
	}),
}
