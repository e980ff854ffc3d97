package conform

import (
	"crypto/rand"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// The protocol's numbers for the SCRAM mechanisms.
const scram256, scram512 = 1, 2

type (
	upsertion      = kmsg.AlterUserSCRAMCredentialsRequestUpsertion
	deletion       = kmsg.AlterUserSCRAMCredentialsRequestDeletion
	describedUser  = kmsg.DescribeUserSCRAMCredentialsResponseResult
	credentialInfo = kmsg.DescribeUserSCRAMCredentialsResponseResultCredentialInfo
)

var accountUses = map[kmsg.Key]func(*trial){
	kmsg.DescribeUserSCRAMCredentials: useCredentials, kmsg.AlterUserSCRAMCredentials: useCredentials,
	kmsg.DescribeClientQuotas: useQuotas, kmsg.AlterClientQuotas: useQuotas,
}

// userName returns a name that is not in use. Its credentials are deleted at the end.
func (t *trial) userName() string {
	t.need(kmsg.AlterUserSCRAMCredentials, 0)
	t.need(kmsg.DescribeUserSCRAMCredentials, 0)
	name := t.newName()
	t.cleanups = append(t.cleanups, func() {
		for _, mechanism := range []int8{scram256, scram512} {
			code := t.alterUsers([]deletion{{Name: name, Mechanism: mechanism}})[name]
			if code != kerr.ResourceNotFound.Code {
				t.code("deleting a credential", code, nil)
			}
		}
	})
	return name
}

// credential has a salted password that nobody knows, so the user can never log in.
func credential(name string, mechanism int8, iterations int32) upsertion {
	return upsertion{
		Name: name, Mechanism: mechanism, Iterations: iterations,
		Salt: []byte(rand.Text()), SaltedPassword: []byte(rand.Text() + rand.Text())[:32],
	}
}

// alterUsers returns each user's error code.
func (t *trial) alterUsers(deletions []deletion, upsertions ...upsertion) map[string]int16 {
	codes := map[string]int16{}
	req := &kmsg.AlterUserSCRAMCredentialsRequest{Deletions: deletions, Upsertions: upsertions}
	for _, result := range call(t.controller(), req).Results {
		_, repeated := codes[result.User]
		t.check(!repeated, "the reply has two results for user %q", result.User)
		codes[result.User] = result.ErrorCode
	}
	return codes
}

func (t *trial) describeUsers(names ...string) []describedUser {
	req := new(kmsg.DescribeUserSCRAMCredentialsRequest)
	for _, name := range names {
		req.Users = append(req.Users, kmsg.DescribeUserSCRAMCredentialsRequestUser{Name: name})
	}
	resp := call(t.bootstrap(), req)
	t.code("DescribeUserScramCredentials", resp.ErrorCode, nil)
	return resp.Results
}

func (t *trial) awaitCredentials(name string, want ...credentialInfo) {
	t.eventually("DescribeUserScramCredentials to show the change", func() bool {
		got := one(t, "users", t.describeUsers(name)).CredentialInfos
		slices.SortFunc(got, func(a, b credentialInfo) int { return int(a.Mechanism - b.Mechanism) })
		return slices.EqualFunc(got, want, func(a, b credentialInfo) bool {
			return a.Mechanism == b.Mechanism && a.Iterations == b.Iterations
		})
	})
}

func useCredentials(t *trial) {
	name := t.userName()
	done := map[string]int16{name: 0}
	equal(t, "adding a user", t.alterUsers(nil, credential(name, scram256, 4096)), done)
	equal(t, "adding a mechanism", t.alterUsers(nil, credential(name, scram512, 16384)), done)
	equal(t, "replacing one", t.alterUsers(nil, credential(name, scram256, 5000)), done)
	second := credentialInfo{Mechanism: scram512, Iterations: 16384}
	t.awaitCredentials(name, credentialInfo{Mechanism: scram256, Iterations: 5000}, second)
	equal(t, "deleting one", t.alterUsers([]deletion{{Name: name, Mechanism: scram256}}), done)
	t.awaitCredentials(name, second)
}

var userRules = []Case{
	rule("AlterUserScramCredentials/each-user", "each user has its own outcome", func(t *trial) {
		good, few, many, odd, absent := t.userName(), t.userName(), t.userName(), t.userName(), t.userName()
		got := t.alterUsers([]deletion{{Name: absent, Mechanism: scram256}},
			credential(few, scram256, 4095), credential(many, scram512, 16385), credential(odd, 3, 4096),
			credential("", scram256, 4096), credential(good, scram256, 4096))
		unacceptable := kerr.UnacceptableCredential.Code
		equal(t, "the codes", got, map[string]int16{
			good: 0, few: unacceptable, many: unacceptable, "": unacceptable,
			odd: kerr.UnsupportedSaslMechanism.Code, absent: kerr.ResourceNotFound.Code,
		})
		t.awaitCredentials(good, credentialInfo{Mechanism: scram256, Iterations: 4096})
		t.awaitCredentials(few)
	}),
	rule("AlterUserScramCredentials/repeated", "a user named twice gets its first fault, or else DUPLICATE_RESOURCE",
		func(t *trial) {
			twice, faulty := t.userName(), t.userName()
			got := t.alterUsers(nil, credential(twice, scram256, 4096), credential(twice, scram512, 4096),
				credential(faulty, scram256, 1), credential(faulty, scram256, 4096))
			equal(t, "the codes", got,
				map[string]int16{twice: kerr.DuplicateResource.Code, faulty: kerr.UnacceptableCredential.Code})
			t.awaitCredentials(twice)
		}),
	rule("DescribeUserScramCredentials/all", "a request that names nobody gets every user, once", func(t *trial) {
		name := t.userName()
		t.alterUsers(nil, credential(name, scram256, 4096))
		t.alterUsers(nil, credential(name, scram512, 4096))
		t.eventually("the user to be listed with both mechanisms", func() bool {
			found := slices.DeleteFunc(t.describeUsers(), func(u describedUser) bool { return u.User != name })
			return len(found) == 1 && len(found[0].CredentialInfos) == 2
		})
	}),
	rule("DescribeUserScramCredentials/unknown", "an unknown user gets RESOURCE_NOT_FOUND", func(t *trial) {
		t.code("the user", one(t, "users", t.describeUsers(t.newName())).ErrorCode, kerr.ResourceNotFound)
	}),
	rule("DescribeUserScramCredentials/repeated", "a user named twice gets one DUPLICATE_RESOURCE", func(t *trial) {
		name := t.newName()
		t.code("the user", one(t, "users", t.describeUsers(name, name)).ErrorCode, kerr.DuplicateResource)
	}),
}
