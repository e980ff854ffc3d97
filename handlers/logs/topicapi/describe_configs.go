package topicapi

import (
	"context"
	"slices"
	"strconv"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers/logs/internal/reject"
)

var errResourceType = reject.With(kerr.InvalidRequest, "only topics, brokers and groups have settings")

func (s *Server) describeConfigs(ctx context.Context,
	req *kmsg.DescribeConfigsRequest, resp *kmsg.DescribeConfigsResponse,
) error {
	if err := CheckEntries(len(req.Resources)); err != nil {
		return err
	}
	view := s.freshView(ctx)
	inherited := sync.OnceValue(func() topicSettings { return inheritedSettings(view) })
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
		settings, err := s.settingsOf(view, inherited, &asked)
		answer.ErrorCode, answer.ErrorMessage = reject.Explain(err)
		for _, setting := range settings {
			if len(asked.ConfigNames) > 0 && !slices.Contains(asked.ConfigNames, setting.Name) {
				continue
			}
			config := kmsg.DescribeConfigsResponseResourceConfig{
				Name: setting.Name, Value: setting.Value, Source: setting.Source,
				IsSensitive: setting.Type == kmsg.ConfigTypePassword, ReadOnly: setting.ReadOnly, ConfigType: setting.Type,
			}
			if req.IncludeSynonyms {
				config.ConfigSynonyms = setting.Synonyms
			}
			if req.IncludeDocumentation {
				config.Documentation = &setting.Doc
			}
			answer.Configs = append(answer.Configs, config)
		}
		resp.Resources = append(resp.Resources, answer)
	}
	return nil
}

func (s *Server) settingsOf(view View, inherited func() topicSettings, asked *kmsg.DescribeConfigsRequestResource,
) ([]Setting, error) {
	switch {
	case asked.ResourceType == kmsg.ConfigResourceTypeTopic:
		t, err := configuredTopic(view, asked.ResourceName)
		if err != nil {
			return nil, err
		}
		return inherited().with(t.Configs), nil
	case asked.ResourceType == kmsg.ConfigResourceTypeGroupConfig:
		return groupSettings(view, asked.ResourceName)
	case asked.ResourceType != kmsg.ConfigResourceTypeBroker:
		return nil, errResourceType
	case asked.ResourceName == "":
		return view.NodeSettings(false), nil
	case asked.ResourceName != strconv.Itoa(int(s.NodeID)):
		return nil, reject.With(kerr.InvalidRequest,
			"this is node %d; ask broker %.20q for its own settings", s.NodeID, asked.ResourceName)
	}
	return view.NodeSettings(true), nil
}
