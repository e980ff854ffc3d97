package main

import (
	"crypto/pbkdf2"
	"crypto/sha512"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/sluice/sluice/internal/pgtest"
	"github.com/sluice/sluice/reactor/client"
)

const password = "every user's"

func loginAs(user string) kgo.Opt {
	return kgo.SASL(scram.Auth{User: user, Pass: password}.AsSha512Mechanism())
}

// enrol makes a user who may create and write the topic "numbers", and whose client "slow" has a quota.
func enrol(t *testing.T, admin *kgo.Client, user string) {
	const sha512Mechanism, iterations = 2, 4096
	ctx, salt := patience(t), []byte("some salt")
	salted, err := pbkdf2.Key(sha512.New, password, salt, iterations, sha512.Size)
	require.NoError(t, err)
	users, err := (&kmsg.AlterUserSCRAMCredentialsRequest{Upsertions: []kmsg.AlterUserSCRAMCredentialsRequestUpsertion{
		{Name: user, Mechanism: sha512Mechanism, Iterations: iterations, Salt: salt, SaltedPassword: salted},
	}}).RequestWith(ctx, admin)
	require.NoError(t, err)
	require.Zero(t, users.Results[0].ErrorCode)

	acls, err := (&kmsg.CreateACLsRequest{Creations: []kmsg.CreateACLsRequestCreation{{
		ResourceType: kmsg.ACLResourceTypeTopic, ResourceName: "numbers",
		ResourcePatternType: kmsg.ACLResourcePatternTypeLiteral, Principal: "User:" + user, Host: "*",
		Operation: kmsg.ACLOperationAll, PermissionType: kmsg.ACLPermissionTypeAllow,
	}}}).RequestWith(ctx, admin)
	require.NoError(t, err)
	require.Zero(t, acls.Results[0].ErrorCode)

	quotas, err := (&kmsg.AlterClientQuotasRequest{Entries: []kmsg.AlterClientQuotasRequestEntry{{
		Entity: []kmsg.AlterClientQuotasRequestEntryEntity{
			{Type: "user", Name: &user}, {Type: "client-id", Name: new("slow")},
		},
		Ops: []kmsg.AlterClientQuotasRequestEntryOp{{Key: "producer_byte_rate", Value: 1}},
	}}}).RequestWith(ctx, admin)
	require.NoError(t, err)
	require.Zero(t, quotas.Entries[0].ErrorCode)
}

func TestAUserWithItsACLsAndQuotaOutlivesAKill(t *testing.T) {
	t.Parallel()
	db, ctx := pgtest.Start(t), patience(t)
	first := start(t, db, "127.0.0.1:0", "--admin", "root")
	enrol(t, connect(t, first.addr, loginAs("root")), "alice")
	first.kill()

	addr := start(t, db, "127.0.0.1:0", "--admin", "root").addr
	alice := connect(t, addr, loginAs("alice"))
	require.NoError(t, alice.ProduceSync(ctx, kgo.StringRecord("allowed")).FirstErr())
	require.ErrorIs(t, alice.ProduceSync(ctx, &kgo.Record{Topic: "other"}).FirstErr(), kerr.TopicAuthorizationFailed)

	dial := func(user string) (*client.Conn, error) {
		return client.Dialer{ClientID: "slow", SASL: scram.Auth{User: user, Pass: password}.AsSha512Mechanism}.Dial(ctx, addr)
	}
	_, err := dial("bob")
	require.ErrorIs(t, err, kerr.SaslAuthenticationFailed)
	slow, err := dial("alice")
	require.NoError(t, err)
	defer slow.Close()
	resp, err := (&kmsg.MetadataRequest{Version: 9}).RequestWith(ctx, slow)
	require.NoError(t, err)
	assert.Positive(t, resp.ThrottleMillis)
}

func TestAnAdminNeedsAPassword(t *testing.T) {
	t.Parallel()
	cmd := command(t, "--admin", "root", "--database", "never opened")
	cmd.Env = append(cmd.Env, "ADMIN_PASSWORD=")
	output, err := cmd.CombinedOutput()
	require.Error(t, err)
	assert.Contains(t, string(output), "needs a password in ADMIN_PASSWORD")
}
