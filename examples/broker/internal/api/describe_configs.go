package api

import (
	"context"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/examples/broker/internal/metadata"
	"github.com/sluice/sluice/examples/broker/internal/reject"
)

// A Setting is one of a node's or a topic's, as clients are shown it.
type Setting struct {
	Name   string
	Value  *string // nil for a secret
	Source kmsg.ConfigSource
}

var errResourceType = reject.With(kerr.InvalidRequest, "only topics and brokers have settings")

func describeConfigs(ctx context.Context, c *call, req *kmsg.DescribeConfigsRequest, resp *kmsg.DescribeConfigsResponse) error {
	if err := checkEntries(len(req.Resources)); err != nil {
		return err
	}
	image := c.freshImage(ctx)
	type resource struct {
		kind kmsg.ConfigResourceType
		name string
	}
	described := map[resource]bool{} // repeats would multiply the reply's size
	for _, asked := range req.Resources {
		key := resource{asked.ResourceType, asked.ResourceName}
		if described[key] {
			continue
		}
		described[key] = true
		answer := kmsg.DescribeConfigsResponseResource{ResourceType: asked.ResourceType, ResourceName: asked.ResourceName}
		settings, err := c.settingsOf(image, &asked)
		answer.ErrorCode, answer.ErrorMessage = explain(err)
		for _, s := range settings {
			if len(asked.ConfigNames) > 0 && !slices.Contains(asked.ConfigNames, s.Name) {
				continue
			}
			config := kmsg.DescribeConfigsResponseResourceConfig{
				Name: s.Name, Value: s.Value, Source: s.Source,
				IsSensitive: s.Value == nil, ReadOnly: asked.ResourceType == kmsg.ConfigResourceTypeBroker && !slices.Contains(dynamicSettings, s.Name),
			}
			if req.IncludeSynonyms {
				config.ConfigSynonyms = []kmsg.DescribeConfigsResponseResourceConfigConfigSynonym{{Name: s.Name, Value: s.Value, Source: s.Source}}
			}
			answer.Configs = append(answer.Configs, config)
		}
		resp.Resources = append(resp.Resources, answer)
	}
	return nil
}

func (c *call) settingsOf(image *metadata.Image, asked *kmsg.DescribeConfigsRequestResource) ([]Setting, error) {
	switch {
	case asked.ResourceType == kmsg.ConfigResourceTypeTopic:
		t, err := topicNamed(image, asked.ResourceName)
		if err != nil {
			return nil, err
		}
		return c.topicSettings(t.Configs), nil
	case asked.ResourceType != kmsg.ConfigResourceTypeBroker:
		return nil, errResourceType
	case asked.ResourceName == "":
		return dynamicSettingsOf(image, metadata.AllBrokers), nil
	case asked.ResourceName != strconv.Itoa(int(c.NodeID)):
		return nil, reject.With(kerr.InvalidRequest, "this is node %d; ask broker %.20q for its own settings", c.NodeID, asked.ResourceName)
	}
	return append(c.Settings(), dynamicSettingsOf(image, c.NodeID)...), nil
}

func (c *call) topicSettings(overrides map[string]string) (settings []Setting) {
	for name, value := range c.TopicDefaults.Settings(overrides) {
		source := kmsg.ConfigSourceDefaultConfig
		if _, overridden := overrides[name]; overridden {
			source = kmsg.ConfigSourceDynamicTopicConfig
		} else if c.TopicDefaults[name] != "" {
			source = kmsg.ConfigSourceStaticBrokerConfig
		}
		settings = append(settings, Setting{Name: name, Value: &value, Source: source})
	}
	return settings
}
