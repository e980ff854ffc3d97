package userapi

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers/sasl"
)

// inMemory is a Cluster that notes the size of its largest commit.
type inMemory struct {
	accounts     *Accounts
	largestBytes int
}

func (m *inMemory) Current() *Accounts                        { return m.accounts }
func (m *inMemory) Latest(context.Context) (*Accounts, error) { return m.accounts, nil }

func (m *inMemory) Commit(_ context.Context, changes []Change, _ bool) (errs []error) {
	encoded, _ := json.Marshal(changes)
	m.largestBytes = max(m.largestBytes, len(encoded))
	m.accounts, errs = m.accounts.Apply(changes)
	return errs
}

func (m *inMemory) ask(t *testing.T, req kmsg.Request) kmsg.Response {
	server, resp := Server{Cluster: m}, req.ResponseKind()
	require.NoError(t, server.Answer(t.Context(), req, resp))
	return resp
}

func quotaFor(entityType, name, key string) kmsg.AlterClientQuotasRequestEntry {
	return kmsg.AlterClientQuotasRequestEntry{
		Entity: []kmsg.AlterClientQuotasRequestEntryEntity{{Type: entityType, Name: &name}},
		Ops:    []kmsg.AlterClientQuotasRequestEntryOp{{Key: key, Value: 1}},
	}
}

func userNamed(name string) Change {
	credential := sasl.FromSaltedPassword(sasl.SHA512, []byte("salted"), []byte("salt"), minIterations)
	return Change{user: &userChange{login{name, sasl.SHA512}, &credential}}
}

func TestAQuotaThatWouldNotBeEnforcedIsRefused(t *testing.T) {
	cluster := &inMemory{accounts: new(Accounts)}
	for cause, entry := range map[string]kmsg.AlterClientQuotasRequestEntry{
		"cannot enforce":         quotaFor(userType, "a", mutationRate),
		"only from its settings": quotaFor(addressType, "127.0.0.1", connectionRate),
		"default has no name":    quotaFor(userType, "<default>", bytesIn),
		"at most 255 bytes":      quotaFor(clientType, strings.Repeat("a", 256), bytesIn),
		"UTF-8":                  quotaFor(clientType, "\xff", bytesIn),
	} {
		req := &kmsg.AlterClientQuotasRequest{Entries: []kmsg.AlterClientQuotasRequestEntry{entry}}
		got := cluster.ask(t, req).(*kmsg.AlterClientQuotasResponse).Entries[0]
		require.Equal(t, kerr.InvalidRequest.Code, got.ErrorCode, cause)
		assert.Contains(t, *got.ErrorMessage, cause)
	}
	assert.Empty(t, cluster.accounts.Quotas())
}

func TestAnUnusableCredentialIsRefused(t *testing.T) {
	cluster := &inMemory{accounts: new(Accounts)}
	req := &kmsg.AlterUserSCRAMCredentialsRequest{Upsertions: []kmsg.AlterUserSCRAMCredentialsRequestUpsertion{
		{Name: "no password", Mechanism: 1, Iterations: 4096},
		{Name: "long salt", Mechanism: 1, Iterations: 4096, SaltedPassword: []byte("p"), Salt: make([]byte, 257)},
		{Name: strings.Repeat("a", 256), Mechanism: 1, Iterations: 4096, SaltedPassword: []byte("p")},
	}}
	results := cluster.ask(t, req).(*kmsg.AlterUserSCRAMCredentialsResponse).Results
	require.Len(t, results, 3)
	for _, result := range results {
		assert.Equal(t, kerr.UnacceptableCredential.Code, result.ErrorCode, result.User)
	}
}

func TestTheLargestRequestIsCommittedInSmallParts(t *testing.T) {
	cluster, req := &inMemory{accounts: new(Accounts)}, new(kmsg.AlterClientQuotasRequest)
	for i := range maxChanges + 1 {
		name := fmt.Sprintf("%04d%s", i, strings.Repeat("\x01", maxNameBytes-4)) // JSON takes six bytes for each
		entry := quotaFor(userType, name, bytesIn)
		entry.Entity = append(entry.Entity, quotaFor(clientType, name, bytesIn).Entity...)
		req.Entries = append(req.Entries, entry)
	}
	assert.Equal(t, kerr.PolicyViolation.Code, cluster.ask(t, req).(*kmsg.AlterClientQuotasResponse).Entries[0].ErrorCode)
	assert.Empty(t, cluster.accounts.Quotas())

	req.Entries = req.Entries[:maxChanges]
	cluster.ask(t, req)
	assert.Len(t, cluster.accounts.Quotas(), maxChanges)
	assert.Less(t, cluster.largestBytes, 900<<10)
}

func TestFullAccountsTakeOnlyReplacements(t *testing.T) {
	quota := func(name string) Change { return Change{quota: &quotaChange{entity{User: name}, rates{bytesIn: 1}}} }
	const limit = 10_000
	for _, change := range []func(string) Change{userNamed, quota} {
		var changes []Change
		for i := range limit + 1 {
			changes = append(changes, change(fmt.Sprint(i)))
		}
		_, errs := new(Accounts).Apply(append(changes, change("0")))
		require.NoError(t, errs[limit-1])
		require.ErrorIs(t, errs[limit], kerr.PolicyViolation)
		require.NoError(t, errs[limit+1])
	}
}

func TestApplyLeavesTheOldAccountsAsTheyWere(t *testing.T) {
	of := entity{ClientID: "c"}
	old, _ := new(Accounts).Apply([]Change{userNamed("a"), {quota: &quotaChange{of, rates{bytesIn: 1}}}})
	before, _ := old.MarshalJSON()
	next, _ := old.Apply([]Change{
		{user: &userChange{login: login{"a", sasl.SHA512}}}, {quota: &quotaChange{of, rates{bytesIn: 0}}},
	})
	after, _ := old.MarshalJSON()
	assert.Equal(t, string(before), string(after))
	emptied, _ := next.MarshalJSON()
	assert.Equal(t, "[]", string(emptied))
}

func FuzzStoredAccounts(f *testing.F) {
	seed, _ := json.Marshal([]Change{userNamed("a"), {quota: &quotaChange{entity{"u", "c"}, rates{requestTime: 0.5}}}})
	f.Add(seed)
	f.Add([]byte(`[{"User":{"Name":"a","Hash":9}},{}]`))
	f.Fuzz(func(t *testing.T, stored []byte) {
		var first, second Accounts
		if first.UnmarshalJSON(stored) != nil {
			return
		}
		encoded, err := first.MarshalJSON()
		require.NoError(t, err)
		require.NoError(t, second.UnmarshalJSON(encoded))
		require.Equal(t, first, second)
	})
}
