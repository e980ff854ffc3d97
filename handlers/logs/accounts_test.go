package logs_test

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/handlers/logs"
	"github.com/sluice/sluice/handlers/sasl"
	"github.com/sluice/sluice/planes"
	"github.com/sluice/sluice/planes/planestest"
	"github.com/sluice/sluice/reactor/client"
)

// logIn serves the endpoint once more, to its stored users and one fixed one, and logs in there.
func (s server) logIn(user, password string) error {
	mechanism, err := sasl.ForUsers("SCRAM-SHA-256", map[string]string{"admin": "fixed"}, s.kafka.Credential)
	require.NoError(s.t, err)
	secured := planestest.StartConfig(s.t, planes.Config{Data: planes.Plane{
		Mux: handlers.NewMux(s.kafka.Routes()...), Limits: planes.Limits{FailedLoginDelay: -1},
		Listeners: []planes.Listener{{SASL: &handlers.SASL{Mechanisms: []handlers.Mechanism{mechanism}}}},
	}})
	dialer := client.Dialer{SASL: scram.Auth{User: user, Pass: password}.AsSha256Mechanism}
	conn, err := dialer.Dial(s.t.Context(), secured.Bootstrap())
	if err == nil {
		conn.Close()
	}
	return err
}

func (s server) alterUser(deletions []kadm.DeleteSCRAM, upsertions ...kadm.UpsertSCRAM) {
	altered, err := kadm.NewClient(s.client()).AlterUserSCRAMs(s.t.Context(), deletions, upsertions)
	require.NoError(s.t, err)
	require.NoError(s.t, altered.Error())
}

func TestStoredUsersLogInAndOutlastTheEndpoint(t *testing.T) {
	t.Parallel()
	store := new(logs.Memory)
	first := serve(t, store, logs.Options{})
	for _, user := range []string{"alice", "bob", "admin"} {
		upsertion := kadm.UpsertSCRAM{User: user, Mechanism: kadm.ScramSha256, Iterations: 4096, Password: "stored"}
		first.alterUser(nil, upsertion)
	}
	require.NoError(t, first.logIn("bob", "stored"))
	first.alterUser([]kadm.DeleteSCRAM{{User: "bob", Mechanism: kadm.ScramSha256}})
	require.NoError(t, first.kafka.Close(t.Context()))
	err := first.logIn("alice", "stored")
	require.Error(t, err)
	require.NotErrorIs(t, err, kerr.SaslAuthenticationFailed, "a closed endpoint cannot tell")

	second := serve(t, store, logs.Options{})
	require.NoError(t, second.logIn("alice", "stored"))
	require.NoError(t, second.logIn("admin", "fixed"))
	for user, password := range map[string]string{"alice": "wrong", "bob": "stored", "admin": "stored"} {
		require.ErrorIs(t, second.logIn(user, password), kerr.SaslAuthenticationFailed, user)
	}
}

func TestTheSaltedPasswordIsNotStored(t *testing.T) {
	t.Parallel()
	store, salted := new(logs.Memory), bytes.Repeat([]byte{0}, 32)
	ask[*kmsg.AlterUserSCRAMCredentialsResponse](serve(t, store, logs.Options{}), &kmsg.AlterUserSCRAMCredentialsRequest{
		Upsertions: []kmsg.AlterUserSCRAMCredentialsRequestUpsertion{
			{Name: "alice", Mechanism: 1, Iterations: 4096, Salt: []byte("salt"), SaltedPassword: salted},
		},
	})
	chunks, err := store.Read(t.Context(), "catalog", 0, 1<<20)
	require.NoError(t, err)
	last := string(chunks[len(chunks)-1].Data)
	require.Contains(t, last, "alice")
	assert.NotContains(t, last, string(salted))
	assert.NotContains(t, last, "AAAAAAAAAAAAAAAA", "in base64")
}

func TestStoredQuotasBeatConfiguredOnes(t *testing.T) {
	t.Parallel()
	const slow = "slow"
	store := new(logs.Memory)
	s := serve(t, store, logs.Options{})
	alter := func(op kmsg.AlterClientQuotasRequestEntryOp) {
		resp := ask[*kmsg.AlterClientQuotasResponse](s, &kmsg.AlterClientQuotasRequest{
			Entries: []kmsg.AlterClientQuotasRequestEntry{{
				Entity: []kmsg.AlterClientQuotasRequestEntryEntity{{Type: "client-id", Name: new(slow)}},
				Ops:    []kmsg.AlterClientQuotasRequestEntryOp{op},
			}},
		})
		require.Zero(t, resp.Entries[0].ErrorCode)
	}
	// Each server is new, since the first request leaves a long debt.
	isThrottled := func(configured ...handlers.Quota) bool {
		cfg := planes.Config{Data: planes.Plane{
			Mux: handlers.NewMux(s.kafka.Routes()...), Listeners: []planes.Listener{{Addr: "127.0.0.1:0"}},
		}}
		srv := planestest.StartConfig(t, cfg)
		cfg.Data.Quotas = configured
		require.NoError(t, srv.Reconfigure(cfg))
		conn, err := client.Dialer{ClientID: slow}.Dial(t.Context(), srv.Bootstrap())
		require.NoError(t, err)
		defer conn.Close()
		resp, err := (&kmsg.MetadataRequest{Version: 9}).RequestWith(t.Context(), conn)
		require.NoError(t, err)
		return resp.ThrottleMillis > 0
	}
	low, high := handlers.Quota{ClientID: slow, BytesIn: 1}, handlers.Quota{ClientID: slow, BytesIn: 1e12}

	alter(kmsg.AlterClientQuotasRequestEntryOp{Key: "producer_byte_rate", Value: 1})
	require.NoError(t, s.kafka.Close(t.Context()))
	s = serve(t, store, logs.Options{})
	assert.True(t, isThrottled(high))

	alter(kmsg.AlterClientQuotasRequestEntryOp{Key: "producer_byte_rate", Value: 1e12})
	assert.False(t, isThrottled(low))
	assert.True(t, isThrottled(handlers.Quota{ClientID: slow, BytesOut: 1}), "the other rates are left as they were")

	alter(kmsg.AlterClientQuotasRequestEntryOp{Key: "producer_byte_rate", Remove: true})
	assert.True(t, isThrottled(low))
	assert.False(t, isThrottled())
}
