package forward

import (
	"context"
	"errors"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/protocol"
)

// forwarded lists what the proxy passes on. It is a closed list of decoded APIs, because a version
// that nobody has looked at could carry a broker's address or a topic's name past the proxy.
//
// The APIs for ACLs, credentials and quotas are left out. They are about the cluster's own clients, which
// the proxy's are not, and with the proxy's rights a client could give itself a way round the proxy.
var forwarded = []protocol.API{
	api(kmsg.Produce, 3, 13),
	api(kmsg.Fetch, 4, 18),
	api(kmsg.ListOffsets, 1, 10),
	api(kmsg.OffsetForLeaderEpoch, 3, 4),
	api(kmsg.DeleteRecords, 0, 2),

	api(kmsg.Metadata, 0, 13),
	api(kmsg.DescribeCluster, 0, 2),
	api(kmsg.FindCoordinator, 0, 6),

	api(kmsg.CreateTopics, 0, 7),
	api(kmsg.CreatePartitions, 0, 3),
	api(kmsg.DeleteTopics, 0, 6),
	api(kmsg.DescribeConfigs, 0, 4),

	api(kmsg.JoinGroup, 0, 9),
	api(kmsg.SyncGroup, 0, 5),
	api(kmsg.Heartbeat, 0, 4),
	api(kmsg.LeaveGroup, 0, 5),
	api(kmsg.OffsetCommit, 0, 10),
	api(kmsg.OffsetFetch, 0, 10),

	api(kmsg.InitProducerID, 0, 5),
	api(kmsg.AddPartitionsToTxn, 0, 3),
	api(kmsg.AddOffsetsToTxn, 0, 4),
	api(kmsg.TxnOffsetCommit, 0, 5),
	api(kmsg.EndTxn, 0, 5),
	api(kmsg.DescribeProducers, 0, 0),
	api(kmsg.DescribeTransactions, 0, 0),
	api(kmsg.ListTransactions, 0, 2),

	api(kmsg.ConsumerGroupHeartbeat, 0, 1),
	api(kmsg.ConsumerGroupDescribe, 0, 1),
	api(kmsg.ListGroups, 0, 5),
	api(kmsg.DescribeGroups, 0, 6),
	api(kmsg.DeleteGroups, 0, 2),
	api(kmsg.OffsetDelete, 0, 0),
	api(kmsg.AlterConfigs, 0, 2),
	api(kmsg.IncrementalAlterConfigs, 0, 1),
	api(kmsg.DescribeLogDirs, 0, 4),
	api(kmsg.ElectLeaders, 0, 2),
	api(kmsg.AlterPartitionAssignments, 0, 1),
	api(kmsg.ListPartitionReassignments, 0, 0),
}

func api(key kmsg.Key, minVersion, maxVersion int16) protocol.API {
	return protocol.API{Key: key.Int16(), MinVersion: minVersion, MaxVersion: maxVersion}
}

func (p *Proxy) newMux(opts *Options) *handlers.Mux {
	mux := handlers.NewMux(handlers.Typed(0, 4, p.listFeatures).MaxRequestBytes(64 << 10))
	for _, api := range forwarded {
		if opts.Serves == nil || opts.Serves(kmsg.Key(api.Key)) {
			// The link keeps requests in order, so none has to wait here for the one before it.
			mux.Handle(handlers.Decoded(api, p.forward).Overlapping())
		}
	}
	mux.Use(opts.Middleware...)
	mux.Advertise(p.sharedWithUpstream)
	return mux
}

// listFeatures completes the answer to ApiVersions. Clients choose protocols by these, such as the
// second version of transactions (KIP-890).
func (p *Proxy) listFeatures(
	_ context.Context, _ *handlers.Call, _ *kmsg.ApiVersionsRequest, resp *kmsg.ApiVersionsResponse,
) error {
	if cluster := p.cluster.Load(); cluster != nil {
		resp.SupportedFeatures = slices.Clone(cluster.Features.SupportedFeatures)
		resp.FinalizedFeatures = slices.Clone(cluster.Features.FinalizedFeatures)
		resp.FinalizedFeaturesEpoch = cluster.Features.FinalizedFeaturesEpoch
	}
	return nil
}

func (p *Proxy) sharedWithUpstream(conn *handlers.Conn, api protocol.API) (protocol.API, bool) {
	if api.Key == kmsg.ApiVersions.Int16() { // which is answered here
		return api, true
	}
	cluster := p.cluster.Load()
	if cluster == nil {
		conn.Close(errors.New("upstream has not answered yet"))
		return api, false
	}
	return cluster.Versions.Narrow(api)
}
