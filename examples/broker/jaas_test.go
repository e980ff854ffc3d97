package main

import (
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

func TestNodesAndUsersLogInByKafkasJAASSettings(t *testing.T) {
	t.Parallel()
	const module = `org.apache.kafka.common.security.plain.PlainLoginModule required \
    username="admin" password="admin-` + password + `" \
    user_admin="admin-` + password + `" user_alice="` + password + `";`
	file := writeFile(t,
		"listeners=SASL_PLAINTEXT://127.0.0.1:0,CONTROLLER://127.0.0.1:0", "controller.listener.names=CONTROLLER",
		"listener.security.protocol.map=CONTROLLER:SASL_PLAINTEXT,SASL_PLAINTEXT:SASL_PLAINTEXT",
		"security.inter.broker.protocol=SASL_PLAINTEXT", "sasl.enabled.mechanisms=SCRAM-SHA-256,PLAIN",
		"sasl.mechanism.inter.broker.protocol=PLAIN", "sasl.mechanism.controller.protocol=PLAIN",
		"listener.name.sasl_plaintext.plain.sasl.jaas.config="+module, "listener.name.controller.plain.sasl.jaas.config="+module)
	voter := start(t, t.TempDir(), "--config", file)
	broker := start(t, t.TempDir(), asSecondBroker(t, voter, "--config", file)...)

	alice := kgo.SASL(mechanisms["PLAIN"]("alice", password))
	admin := kadm.NewClient(connect(t, broker.data, alice))
	_, err := admin.CreateTopic(patience(t), 1, 2, map[string]*string{"min.insync.replicas": new("2")}, "t")
	require.NoError(t, err)
	roundTrip(t, broker.data, "t", alice) // which needs the follower to log in
	require.ErrorIs(t, intrude(t, broker.data, kgo.SASL(mechanisms["PLAIN"]("admin", password))), kerr.SaslAuthenticationFailed)

	described, err := admin.DescribeBrokerConfigs(patience(t), 2)
	require.NoError(t, err)
	for _, config := range described[0].Configs {
		require.NotContains(t, config.MaybeValue(), password)
	}
	broker.kill(t)
	require.NotContains(t, broker.log.String(), password)
}
