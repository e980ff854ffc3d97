package api

import (
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/examples/broker/internal/metadata"
	"github.com/sluice/sluice/examples/broker/internal/reject"
	"github.com/sluice/sluice/examples/broker/internal/topicconfig"
)

var errNotATopic = reject.With(kerr.InvalidRequest, "only topics' settings can be altered; change a broker's in its file and send it SIGHUP")

// alterConfigs is IncrementalAlterConfigs (KIP-339).
func alterConfigs(ctx context.Context, c *call, req *kmsg.IncrementalAlterConfigsRequest, resp *kmsg.IncrementalAlterConfigsResponse) error {
	if err := checkEntries(len(req.Resources)); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, minWait)
	defer cancel()
	errs := change[metadata.ConfigChange]{
		names: namesOf(req.Resources, func(r *kmsg.IncrementalAlterConfigsRequestResource) string {
			return fmt.Sprint(r.ResourceType, " ", r.ResourceName)
		}),
		limit: maxTopicChanges, validateOnly: req.ValidateOnly,
		plan: func(image *metadata.Image, i int) (metadata.ConfigChange, error) {
			return c.planConfigs(image, &req.Resources[i])
		},
		command: func(changes []metadata.ConfigChange) *metadata.Command {
			return &metadata.Command{AlterConfigs: changes}
		},
	}.make(ctx, c)
	for i, err := range errs {
		answer := kmsg.IncrementalAlterConfigsResponseResource{ResourceType: req.Resources[i].ResourceType, ResourceName: req.Resources[i].ResourceName}
		answer.ErrorCode, answer.ErrorMessage = explain(err)
		resp.Resources = append(resp.Resources, answer)
	}
	return nil
}

func (c *call) planConfigs(image *metadata.Image, wanted *kmsg.IncrementalAlterConfigsRequestResource) (none metadata.ConfigChange, _ error) {
	if wanted.ResourceType != kmsg.ConfigResourceTypeTopic {
		return none, errNotATopic
	}
	t, err := topicNamed(image, wanted.ResourceName)
	if err != nil {
		return none, err
	}
	planned := metadata.ConfigChange{TopicID: t.ID, Values: map[string]*string{}}
	for _, config := range wanted.Configs {
		switch _, repeated := planned.Values[config.Name]; {
		case repeated:
			return none, reject.With(kerr.InvalidRequest, "the request names the setting %.64q more than once", config.Name)
		case config.Op == kmsg.IncrementalAlterConfigOpDelete && topicconfig.Known(config.Name):
			planned.Values[config.Name] = nil
		case config.Op == kmsg.IncrementalAlterConfigOpDelete:
			return none, reject.With(kerr.InvalidConfig, "topic setting %.64q is not supported", config.Name)
		case config.Op != kmsg.IncrementalAlterConfigOpSet:
			return none, reject.With(kerr.InvalidConfig, "topic setting %.64q can only be set or deleted, as it is not a list", config.Name)
		case config.Value == nil:
			return none, reject.With(kerr.InvalidConfig, "topic setting %.64q has a null value", config.Name)
		default:
			planned.Values[config.Name] = config.Value
		}
	}
	configs, _ := planned.AppliedTo(t.Configs)
	_, err = topicconfig.Parse(configs, c.TopicDefaults)
	return planned, err
}
