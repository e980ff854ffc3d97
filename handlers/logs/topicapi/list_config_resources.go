package topicapi

import (
	"context"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// resourceTypes are those that Kafka can list. There are never loggers or client metrics here.
var resourceTypes = []kmsg.ConfigResourceType{
	kmsg.ConfigResourceTypeGroupConfig, kmsg.ConfigResourceTypeClientMetrics, kmsg.ConfigResourceTypeBrokerLogger,
	kmsg.ConfigResourceTypeBroker, kmsg.ConfigResourceTypeTopic,
}

// listConfigResources (KIP-1142) is how tools find the groups that have settings but no members or offsets.
func (s *Server) listConfigResources(ctx context.Context,
	req *kmsg.ListConfigResourcesRequest, resp *kmsg.ListConfigResourcesResponse,
) error {
	if req.Version == 0 { // which lists only client metrics
		return nil
	}
	for _, kind := range req.ResourceTypes {
		if !slices.Contains(resourceTypes, kmsg.ConfigResourceType(kind)) {
			resp.ErrorCode = kerr.UnsupportedVersion.Code
			return nil
		}
	}
	view := s.freshView(ctx)
	for _, kind := range resourceTypes {
		if len(req.ResourceTypes) > 0 && !slices.Contains(req.ResourceTypes, int8(kind)) {
			continue
		}
		for _, name := range resourcesOf(view, kind) {
			resp.ConfigResources = append(resp.ConfigResources,
				kmsg.ListConfigResourcesResponseConfigResource{Name: name, Type: int8(kind)})
		}
	}
	return nil
}

func resourcesOf(view View, kind kmsg.ConfigResourceType) (names []string) {
	switch v, hasGroups := view.(GroupView); {
	case kind == kmsg.ConfigResourceTypeGroupConfig && hasGroups:
		return slices.Sorted(slices.Values(v.ConfiguredGroups()))
	case kind == kmsg.ConfigResourceTypeBroker:
		for _, n := range view.Candidates() {
			names = append(names, strconv.Itoa(int(n.NodeID)))
		}
	case kind == kmsg.ConfigResourceTypeTopic:
		for _, t := range view.Topics() {
			names = append(names, t.Name)
		}
	}
	return names
}
