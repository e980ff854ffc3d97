package topicapi

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers/acl"
)

// The endpoint types of KIP-919.
const brokerEndpoints, controllerEndpoints = 1, 2

func (s *Server) describeCluster(ctx context.Context,
	req *kmsg.DescribeClusterRequest, resp *kmsg.DescribeClusterResponse,
) (err error) {
	view := s.Cluster.Current()
	resp.ClusterID, resp.EndpointType = view.ClusterID(), req.EndpointType
	switch {
	case req.EndpointType == brokerEndpoints:
		resp.Brokers, resp.ControllerID, err = view.Nodes(req.IncludeFencedBrokers)
	case req.EndpointType != controllerEndpoints:
		resp.ErrorCode = kerr.UnsupportedEndpointType.Code
		resp.ErrorMessage = new("the endpoint type must be 1 (brokers) or 2 (controllers)")
	case s.Controllers == nil:
		resp.ErrorCode, resp.ErrorMessage = kerr.MismatchedEndpointType.Code, new("this cluster has only brokers")
	default:
		ctx, cancel := context.WithTimeout(ctx, readWait)
		defer cancel()
		resp.Brokers, resp.ControllerID = s.Controllers(ctx)
	}
	if req.IncludeClusterAuthorizedOperations && resp.ErrorCode == 0 {
		resp.ClusterAuthorizedOperations = acl.Operations(s.rights(), acl.Cluster())
	}
	return err
}
