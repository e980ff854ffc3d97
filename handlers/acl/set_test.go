package acl

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// A model is a set of ACLs, and Kafka's rules for them, with no index.
type model map[Binding]bool

// addressesOf stands in for parsing the hosts that the test uses.
var addressesOf = map[string][]string{
	"*": {"10.0.0.1", "10.0.0.2", "10.1.0.1", "::1"}, "10.0.0.0/24": {"10.0.0.1", "10.0.0.2"}, "10.0.0.1": {"10.0.0.1"},
	"10.0.0.2/32": {"10.0.0.2"}, "0:0:0:0:0:0:0:1": {"::1"}, "::1": {"::1"}, "::ffff:10.1.0.1": {"10.1.0.1"},
	"localhost": nil,
}

var impliedBy = map[kmsg.ACLOperation][]kmsg.ACLOperation{
	describe: {read, write, remove, alter}, describeConfigs: {alterConfigs},
}

func (m model) allows(p Policy, principal, address string, operation kmsg.ACLOperation, resource Resource) bool {
	var covered, allowed bool
	for b := range m {
		matches := b.Pattern == prefixed && strings.HasPrefix(resource.Name, b.Resource.Name) ||
			b.Pattern == literal && (b.Resource.Name == "*" || b.Resource.Name == resource.Name)
		if !matches || b.Resource.Type != resource.Type {
			continue
		}
		covered = true
		if b.Principal != principal && b.Principal != "User:*" || !slices.Contains(addressesOf[b.Host], address) {
			continue
		}
		named := b.Operation == operation || b.Operation == all
		if b.Permission == deny && named {
			return false
		}
		allowed = allowed || b.Permission == allow && (named || slices.Contains(impliedBy[operation], b.Operation))
	}
	return allowed || !covered && p.AllowIfNoACL
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

var (
	someNames      = []string{"*", "a", "b", "aa", "ab", "ba", "aab", "aba", "abb", "*a", "abab"}
	someOperations = []kmsg.ACLOperation{read, write, describe, describeConfigs, alterConfigs, create}
)

func randomBinding(random *rand.Rand) Binding {
	return Binding{
		Resource:  pick(random, Topic, Topic, Topic, Group)(pick(random, someNames...)),
		Pattern:   pick(random, literal, prefixed),
		Principal: pick(random, "User:alice", "User:bob", "User:*", "Group:alice"),
		Host: pick(random, "*", "*", "*", "10.0.0.0/24", "10.0.0.1", "10.0.0.2/32", "0:0:0:0:0:0:0:1", "::1",
			"::ffff:10.1.0.1", "localhost"),
		Operation: pick(random, all, pick(random, someOperations...)), Permission: pick(random, allow, allow, deny),
	}
}

func rightsUnder(p Policy, set *Set, principal, address string) Rights {
	return (&standard{Policy: p, current: func() (*Set, bool) { return set, true }}).
		rightsOf(principal, netip.MustParseAddr(address))
}

func TestTheIndexAgreesWithANaiveMatcher(t *testing.T) {
	t.Parallel()
	verdicts := map[bool]int{}
	for seed := range uint64(40) {
		random, m := rand.New(rand.NewPCG(seed, 0)), model{}
		var set *Set
		for range 12 {
			set = changeAtRandom(t, random, set, m)
			policy, principal := Policy{AllowIfNoACL: random.IntN(2) == 0},
				pick(random, "User:alice", "User:bob", "User:eve")
			address := pick(random, addressesOf["*"]...)
			rights := rightsUnder(policy, set, principal, address)
			for _, operation := range someOperations {
				some := false
				for _, name := range append(someNames, "") {
					for _, topic := range []Resource{Topic(name), Topic(name + "z")} {
						want := m.allows(policy, principal, address, operation, topic)
						if rights.Allows(operation, topic) != want {
							t.Fatalf("seed %d: %s at %s, %v on %v: want %v under %v", seed, principal, address,
								operation, topic, want, m)
						}
						some = some || want
						verdicts[want]++
					}
				}
				require.Equal(t, some, rights.AllowsSome(operation, kmsg.ACLResourceTypeTopic), "seed %d: %v", seed,
					operation)
			}
		}
	}
	assert.Greater(t, min(verdicts[true], verdicts[false]), 5000, "the cases are lopsided: %v", verdicts)
}

func changeAtRandom(t *testing.T, random *rand.Rand, set *Set, m model) *Set {
	change := Change{Delete: []Binding{randomBinding(random)}}
	before := slices.Collect(set.All())
	for _, b := range before {
		if random.IntN(8) == 0 {
			change.Delete = append(change.Delete, b, b)
		}
	}
	for range random.IntN(8) {
		change.Create = append(change.Create, pick(random, append(before, randomBinding(random))...),
			randomBinding(random))
	}
	if crowded := randomBinding(random); random.IntN(6) == 0 { // a pattern with many entries has an index of its own
		for range 12 {
			b := randomBinding(random)
			b.Resource, b.Pattern = crowded.Resource, crowded.Pattern
			change.Create = append(change.Create, b)
		}
	}
	for _, b := range change.Delete {
		delete(m, b)
	}
	for _, b := range change.Create {
		m[b] = true
	}
	next, err := set.With(change)
	require.NoError(t, err)
	require.Equal(t, before, slices.Collect(set.All()), "the old set has changed")
	after := slices.Collect(next.All())
	require.Len(t, after, len(m))
	require.False(t, slices.ContainsFunc(after, func(b Binding) bool { return !m[b] }))
	return next
}

func TestOnlySuperUsersPassBeforeTheACLsAreLoaded(t *testing.T) {
	policy := Policy{SuperUsers: []string{"User:admin"}, AllowIfNoACL: true}
	unloaded := &standard{Policy: policy, current: func() (*Set, bool) { return nil, false }}
	alice := unloaded.rightsOf("User:alice", netip.Addr{})
	assert.False(t, alice.Allows(read, Topic("t")))
	assert.False(t, alice.AllowsSome(write, kmsg.ACLResourceTypeTopic))
	assert.True(t, unloaded.rightsOf("User:admin", netip.Addr{}).Allows(read, Topic("t")))
}

func readerOf(topic string) Binding {
	return Binding{Topic(topic), literal, "User:alice", "*", read, allow}
}

func TestASetIsBounded(t *testing.T) {
	t.Parallel()
	for count, padding := range map[int]int{maxBindings: 0, maxSetTextBytes / 1011: 994} {
		var change Change
		for i := range count {
			change.Create = append(change.Create, readerOf(fmt.Sprintf("%06d%s", i, strings.Repeat("x", padding))))
		}
		full, err := new(Set).With(change)
		require.NoError(t, err)
		more := []Binding{readerOf("z" + change.Create[0].Resource.Name[1:])}
		_, err = full.With(Change{Create: more})
		require.ErrorIs(t, err, kerr.PolicyViolation)
		_, err = full.With(Change{Delete: change.Create[:1], Create: more})
		require.NoError(t, err)
	}
}

func FuzzStoredBinding(f *testing.F) {
	for _, b := range []Binding{readerOf("t"), {TransactionalID("<é>"), prefixed, "User:*", "::/0", twoPhaseCommit, deny}} {
		encoded, err := json.Marshal(b)
		require.NoError(f, err)
		f.Add(encoded)
	}
	f.Fuzz(func(t *testing.T, encoded []byte) {
		var b, again Binding
		if json.Unmarshal(encoded, &b) != nil {
			return
		}
		set, err := new(Set).With(Change{Create: []Binding{b}})
		if err != nil {
			require.ErrorIs(t, err, kerr.InvalidRequest)
			return
		}
		require.True(t, rightsUnder(Policy{AllowIfNoACL: true}, nil, "User:x", "::1").Allows(read, b.Resource))
		require.False(t, rightsUnder(Policy{AllowIfNoACL: true}, set, "", "::1").Allows(read, b.Resource) &&
			b.Principal != everyUser, "the binding does not cover its own resource")
		encoded, err = json.Marshal(b)
		require.NoError(t, err)
		require.NoError(t, json.Unmarshal(encoded, &again))
		require.Equal(t, b, again)
	})
}
