package groups

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers/acl"
)

type listedTopics struct{ Topics }

func (listedTopics) Names() []string {
	return []string{"orders.us", "orders.secret", "orders.eu", "old.orders.eu"}
}
func (listedTopics) Revision() int64 { return 1 }

type allButSecret struct{ acl.Unlimited }

func (allButSecret) Allows(op kmsg.ACLOperation, on acl.Resource) bool {
	return op == kmsg.ACLOperationDescribe && on != acl.Topic("orders.secret")
}

func TestAPatternMatchesWholeNamesThatItsSubscriberMayDescribe(t *testing.T) {
	c, err := New(Options{Topics: listedTopics{}})
	require.NoError(t, err)
	defer c.Close()
	assert.Equal(t, []string{"orders.eu", "orders.us"}, c.match(t.Context(), `orders\..*|old`, allButSecret{}).Topics)
	assert.Equal(t, kerr.InvalidRegularExpression, c.match(t.Context(), `(`, allButSecret{}).Refusal.Err)
}
