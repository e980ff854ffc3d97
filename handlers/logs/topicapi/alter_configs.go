package topicapi

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers/logs/internal/reject"
	"github.com/sluice/sluice/handlers/logs/topicconfig"
)

type (
	configEdits = kmsg.IncrementalAlterConfigsRequestResource
	configEdit  = kmsg.IncrementalAlterConfigsRequestResourceConfig
)

// alterConfigs is IncrementalAlterConfigs (KIP-339).
func (s *Server) alterConfigs(ctx context.Context,
	req *kmsg.IncrementalAlterConfigsRequest, resp *kmsg.IncrementalAlterConfigsResponse,
) error {
	if err := CheckEntries(len(req.Resources)); err != nil {
		return err
	}
	for i, err := range s.configure(ctx, req.Resources, false, req.ValidateOnly) {
		answer := kmsg.IncrementalAlterConfigsResponseResource{
			ResourceType: req.Resources[i].ResourceType, ResourceName: req.Resources[i].ResourceName,
		}
		answer.ErrorCode, answer.ErrorMessage = reject.Explain(err)
		resp.Resources = append(resp.Resources, answer)
	}
	return nil
}

// replaceConfigs is the older AlterConfigs, which returns every setting left out to its default.
func (s *Server) replaceConfigs(ctx context.Context, req *kmsg.AlterConfigsRequest, resp *kmsg.AlterConfigsResponse,
) error {
	if err := CheckEntries(len(req.Resources)); err != nil {
		return err
	}
	resources := make([]configEdits, len(req.Resources))
	for i, r := range req.Resources {
		resources[i] = configEdits{ResourceType: r.ResourceType, ResourceName: r.ResourceName}
		for _, config := range r.Configs {
			resources[i].Configs = append(resources[i].Configs, configEdit{
				Name: config.Name, Op: kmsg.IncrementalAlterConfigOpSet, Value: config.Value,
			})
		}
	}
	for i, err := range s.configure(ctx, resources, true, req.ValidateOnly) {
		answer := kmsg.AlterConfigsResponseResource{
			ResourceType: resources[i].ResourceType, ResourceName: resources[i].ResourceName,
		}
		answer.ErrorCode, answer.ErrorMessage = reject.Explain(err)
		resp.Resources = append(resp.Resources, answer)
	}
	return nil
}

// configure returns the outcome for each resource.
func (s *Server) configure(ctx context.Context, resources []configEdits, replace, validateOnly bool) []error {
	ctx, cancel := context.WithTimeout(ctx, minWait)
	defer cancel()
	attempt := func(resources []configEdits) []error {
		return change[topicconfig.Change]{
			names: namesOf(resources, func(r *configEdits) string {
				return fmt.Sprint(r.ResourceType, " ", r.ResourceName)
			}),
			validateOnly: validateOnly,
			plan: func(view View, i int) (topicconfig.Change, error) {
				return s.planConfigs(view, &resources[i], replace)
			},
			command: func(changes []topicconfig.Change) Changes {
				return Changes{AlterConfigs: changes}
			},
		}.make(ctx, s)
	}
	errs := attempt(resources)
	for i := range errs {
		for errors.Is(errs[i], kerr.InvalidUpdateVersion) && ctx.Err() == nil { // a list changed while it was being edited
			errs[i] = attempt(resources[i : i+1])[0]
		}
	}
	return errs
}

func (s *Server) planConfigs(view View, wanted *configEdits, replace bool) (topicconfig.Change, error) {
	planned := topicconfig.Change{Values: map[string]*string{}, DerivedFrom: map[string]string{}, Replace: replace}
	for _, edit := range wanted.Configs {
		switch _, repeated := planned.Values[edit.Name]; {
		case repeated:
			return planned, reject.With(kerr.InvalidRequest, "the request names the setting %.64q more than once", edit.Name)
		case edit.Op < kmsg.IncrementalAlterConfigOpSet || edit.Op > kmsg.IncrementalAlterConfigOpSubtract:
			return planned, reject.With(kerr.InvalidRequest, "%d is not an operation on a setting", edit.Op)
		case edit.Op == kmsg.IncrementalAlterConfigOpDelete:
			planned.Values[edit.Name] = nil
		case edit.Value == nil:
			return planned, reject.With(kerr.InvalidRequest, "setting %.64q has a null value", edit.Name)
		case edit.Op != kmsg.IncrementalAlterConfigOpSet && listNamed(wanted.ResourceType, edit.Name) == "":
			return planned, reject.With(kerr.InvalidConfig,
				"setting %.64q can only be set or deleted, as it is not a list", edit.Name)
		default:
			planned.Values[edit.Name] = edit.Value
		}
	}
	err := errResourceType
	switch wanted.ResourceType {
	case kmsg.ConfigResourceTypeTopic:
		err = s.planTopicConfigs(view, wanted, &planned)
	case kmsg.ConfigResourceTypeGroupConfig:
		err = planGroupConfigs(view, wanted.ResourceName, &planned)
	case kmsg.ConfigResourceTypeBroker:
		err = planBrokerConfigs(view, wanted, &planned)
	}
	return planned, err
}

// listNamed returns the topic's name for a setting that is a list, or "". A broker has one such, as a default.
func listNamed(resource kmsg.ConfigResourceType, name string) string {
	if resource == kmsg.ConfigResourceTypeBroker {
		return map[string]string{"log.cleanup.policy": "cleanup.policy"}[name]
	}
	if definition, _ := topicconfig.Lookup(name); definition.Type() == kmsg.ConfigTypeList {
		return name
	}
	return ""
}

func planBrokerConfigs(view View, wanted *configEdits, planned *topicconfig.Change) error {
	id, err := brokerNamed(wanted.ResourceName)
	if err != nil {
		return err
	}
	planned.Broker = &id
	editLists(view, wanted, view.NodeConfigs(id), planned)
	return view.CheckNodeChange(*planned)
}

// brokerNamed takes the empty name for the cluster's defaults.
func brokerNamed(name string) (int32, error) {
	if name == "" {
		return topicconfig.AllBrokers, nil
	}
	id, err := strconv.ParseUint(name, 10, 31)
	if err != nil {
		return 0, reject.With(kerr.InvalidRequest, "%.20q is not a broker's id", name)
	}
	return int32(id), nil
}

func (s *Server) planTopicConfigs(view View, wanted *configEdits, planned *topicconfig.Change) error {
	t, err := configuredTopic(view, wanted.ResourceName)
	if err != nil {
		return err
	}
	planned.TopicID = t.ID
	editLists(view, wanted, t.Configs, planned)
	for name, value := range planned.Values {
		if value == nil { // MirrorMaker deletes whatever its source has not set, known here or not
			continue
		}
		stored, err := s.toStore(name, *value)
		if err != nil {
			return err
		}
		planned.Values[name] = &stored
	}
	configs, _ := planned.AppliedTo(t.Configs)
	return topicconfig.Validate(configs, view.TopicDefaults())
}

// editLists works out the values that are appended to or subtracted from. A list that is not stored starts as
// its default.
func editLists(view View, wanted *configEdits, stored map[string]string, planned *topicconfig.Change) {
	for _, edit := range wanted.Configs {
		if edit.Op != kmsg.IncrementalAlterConfigOpAppend && edit.Op != kmsg.IncrementalAlterConfigOpSubtract {
			continue
		}
		list, isStored := stored[edit.Name]
		if planned.DerivedFrom[edit.Name] = list; !isStored {
			list = view.TopicDefaults().Get(listNamed(wanted.ResourceType, edit.Name))
		}
		planned.Values[edit.Name] = new(edited(list, edit))
	}
}

// edited appends items to a list, or subtracts them. None is left in it twice.
func edited(list string, edit configEdit) string {
	dropped := map[string]bool{"": true}
	if edit.Op == kmsg.IncrementalAlterConfigOpAppend {
		list += "," + *edit.Value
	} else {
		for item := range strings.SplitSeq(*edit.Value, ",") {
			dropped[strings.TrimSpace(item)] = true
		}
	}
	var kept []string
	for item := range strings.SplitSeq(list, ",") {
		if item = strings.TrimSpace(item); !dropped[item] {
			kept, dropped[item] = append(kept, item), true
		}
	}
	return strings.Join(kept, ",")
}
