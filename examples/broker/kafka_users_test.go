//go:build kafka

package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
)

func TestKafkaConfigsToolManagesUsersAndClients(t *testing.T) {
	t.Parallel()
	broker := startWith(t, "listener.security.protocol.map=CONTROLLER:SASL_PLAINTEXT",
		"sasl.enabled.mechanisms=SCRAM-SHA-256")
	awaitLevel(t, func() error { return storeUser(t, broker.data, "first") })
	configs := func(args ...string) string {
		return kafkaTool(t, "", append([]string{"configs", "--bootstrap-server", broker.data}, args...)...)
	}

	configs("--alter", "--user", "alice", "--add-config", "SCRAM-SHA-256=[iterations=8192,password="+password+"]")
	require.NoError(t, logInAs(t, broker.control, "alice"))
	configs("--alter", "--user", "alice", "--add-config", "producer_byte_rate=1024,request_percentage=50")
	described := configs("--describe", "--entity-type", "users")
	assert.Contains(t, described, "user-principal 'alice' are SCRAM-SHA-256=iterations=8192")
	assert.Contains(t, described, "producer_byte_rate=1024")
	assert.Contains(t, described, "request_percentage=50")

	configs("--alter", "--client-defaults", "--add-config", "consumer_byte_rate=20000000")
	assert.Contains(t, configs("--describe", "--entity-type", "clients"), "the default client-id are consumer_byte_rate=2")

	configs("--alter", "--user", "alice", "--delete-config", "SCRAM-SHA-256")
	require.ErrorIs(t, logInAs(t, broker.control, "alice"), kerr.SaslAuthenticationFailed)
}
