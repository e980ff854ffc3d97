package survey

import (
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/examples/broker/internal/balance/balancer"
)

// maxStrangers keeps a request under 1 MiB, whatever the topics' names.
const maxStrangers = 2000

// CheckNoneHidden fails if ACLs have kept a topic out of the cluster's description. Metadata leaves such
// a topic out in silence, but the brokers list its logs. It goes by those that answer.
func CheckNoneHidden(ctx context.Context, client kmsg.Requestor, c *balancer.Cluster, brokers Brokers) error {
	held, _ := sample(ctx, c, brokers)
	seen, req := map[string]bool{}, kmsg.NewPtrMetadataRequest()
	for _, p := range c.Partitions {
		seen[p.Topic] = true
	}
	for _, logs := range held {
		for key := range logs {
			if !seen[key.Topic] && len(req.Topics) < maxStrangers {
				seen[key.Topic] = true
				req.Topics = append(req.Topics, kmsg.MetadataRequestTopic{Topic: &key.Topic})
			}
		}
	}
	if req.Topics == nil {
		return nil
	}
	resp, err := req.RequestWith(ctx, client) // they may only have been created or deleted just now
	if err != nil {
		return fmt.Errorf("reading the cluster's metadata: %w", err)
	}
	for _, t := range resp.Topics {
		if t.Topic != nil && t.ErrorCode == kerr.TopicAuthorizationFailed.Code {
			return fmt.Errorf("this user may not describe the topic %q, so its replicas would be left behind", *t.Topic)
		}
	}
	return nil
}
