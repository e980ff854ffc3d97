package groups

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers/acl"
	"github.com/sluice/sluice/handlers/groups/internal/consumer"
)

// match finds the topics that a subscription's pattern stands for. It leaves out those that the subscriber may not
// describe, as Kafka does.
func (c *Coordinator) match(ctx context.Context, pattern string, rights acl.Rights) *consumer.Match {
	match := &consumer.Match{Pattern: pattern}
	refusal := c.matcher.Try(ctx, pattern, func(matches func(name string) bool) {
		match.Revision = c.opts.Topics.Revision()
		for _, name := range c.opts.Topics.Names() {
			if matches(name) && rights.Allows(kmsg.ACLOperationDescribe, acl.Topic(name)) {
				match.Topics = append(match.Topics, name)
			}
		}
	})
	if refusal != nil {
		return &consumer.Match{Pattern: pattern, Refusal: &consumer.Refusal{Err: refusal.Code, Reason: refusal.Reason}}
	}
	slices.Sort(match.Topics)
	return match
}
