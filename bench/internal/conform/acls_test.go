package conform

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"github.com/sluice/sluice/bench/internal/target"
	"github.com/sluice/sluice/handlers/acl"
	"github.com/sluice/sluice/handlers/logs"
	"github.com/sluice/sluice/planes/brokertest"
)

// requireACLsConform is for a server that has an authorizer. The other tests' servers have none.
func requireACLsConform(t *testing.T, server target.Target) {
	opts := Options{Case: []string{"*Acls/*"}, Strict: true, Parallel: 8, Timeout: time.Minute}
	report, err := Run(t.Context(), server, opts, unwatched)
	require.NoError(t, err)
	for _, r := range report.Results {
		assert.Equal(t, Passed, r.Status, "%s: %s", r.Name, r.Why)
	}
	assert.Greater(t, len(report.Results), len(aclRules))
}

func TestAStoresACLsConform(t *testing.T) {
	t.Parallel()
	broker := brokertest.StartWith(t, logs.Options{ACLs: &acl.Policy{SuperUsers: []string{"User:admin"}}})
	login := plain.Auth{User: "admin", Pass: "any"}.AsMechanism()
	requireACLsConform(t, target.Target{Addr: broker.Bootstrap(), SASL: login})
}
