package forward

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/handlers/acl"
	"github.com/sluice/sluice/internal/proxytest"
	"github.com/sluice/sluice/planes/brokertest"
)

func TestOnlyAClientThatMaySeeEveryTopicSubscribesByPattern(t *testing.T) {
	broker := brokertest.Start(t)
	broker.CreateTopic("secret", 1)
	acls, err := new(acl.Set).With(acl.Change{Create: []acl.Binding{{
		Resource: acl.Group("g"), Pattern: kmsg.ACLResourcePatternTypeLiteral, Principal: "User:*", Host: "*",
		Operation: kmsg.ACLOperationRead, Permission: kmsg.ACLPermissionTypeAllow,
	}}})
	require.NoError(t, err)
	join := func(policy acl.Policy) *kmsg.ConsumerGroupHeartbeatResponse {
		authorizer, err := policy.Authorizer(func() (*acl.Set, bool) { return acls, true })
		require.NoError(t, err)
		p := startProxy(t, broker.Bootstrap(), Options{
			Middleware: []handlers.Middleware{acl.Middleware(authorizer, acl.Options{})},
		})
		return proxytest.Ask(t, p.addr, &kmsg.ConsumerGroupHeartbeatRequest{
			Version: 1, Group: "g", MemberID: "m", RebalanceTimeoutMillis: 60_000, SubscribedTopicRegex: new(".*"),
			Topics: []kmsg.ConsumerGroupHeartbeatRequestTopic{},
		})
	}
	refused := join(acl.Policy{})
	assert.Equal(t, kerr.TopicAuthorizationFailed.Code, refused.ErrorCode)
	assert.Nil(t, refused.Assignment)
	assert.Zero(t, join(acl.Policy{SuperUsers: []string{"User:ANONYMOUS"}}).ErrorCode)
}
