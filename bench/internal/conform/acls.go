package conform

import (
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

type (
	aclBinding = kmsg.CreateACLsRequestCreation
	aclFilter  = kmsg.DeleteACLsRequestFilter
)

const (
	literal, prefixed  = kmsg.ACLResourcePatternTypeLiteral, kmsg.ACLResourcePatternTypePrefixed
	anyPattern, byName = kmsg.ACLResourcePatternTypeAny, kmsg.ACLResourcePatternTypeMatch
)

var aclUses = map[kmsg.Key]func(*trial){
	kmsg.CreateACLs: withACLs(useACLs), kmsg.DescribeACLs: withACLs(useACLs), kmsg.DeleteACLs: withACLs(useACLs),
}

var aclRules = []Case{
	rule("CreateAcls/repeated", "creating an ACL that exists succeeds and adds none", withACLs(func(a acls) {
		b := a.binding(a.name, literal)
		a.create(b, b)
		a.create(b)
		equal(a.trial, "ACLs deleted", len(a.delete(a.filter(anyPattern, nil))[0].MatchingACLs), 1)
	})),
	rule("CreateAcls/invalid", "a bad ACL gets INVALID_REQUEST, and the others are created", withACLs(func(a acls) {
		bad := slices.Repeat([]aclBinding{a.binding(a.name, literal)}, 4)
		bad[0].ResourceName = ""
		bad[1].Principal = a.name
		bad[2].ResourceType = kmsg.ACLResourceTypeCluster
		bad[3].Host = "10.0.0.0/99"
		good := a.binding(a.name, prefixed)
		results := call(a.bootstrap(), &kmsg.CreateACLsRequest{Creations: append(bad, good)}).Results
		equal(a.trial, "results", len(results), len(bad)+1)
		for i := range bad {
			a.code(fmt.Sprint("bad ACL ", i), results[i].ErrorCode, kerr.InvalidRequest)
		}
		a.code("the good ACL", results[len(bad)].ErrorCode, nil)
		a.await(a.filter(anyPattern, nil), good)
	})),
	rule("DescribeAcls/patterns", "a filter finds a pattern as written, or all that match a name", withACLs(func(a acls) {
		name := a.name + ".x"
		exact, same, shorter := a.binding(name, literal), a.binding(name, prefixed), a.binding(a.name, prefixed)
		other := a.binding(a.name, literal)
		a.create(exact, same, shorter, other)
		a.await(a.filter(byName, nil), exact, same, shorter, other)
		a.await(a.filter(literal, &name), exact)
		a.await(a.filter(prefixed, &name), same)
		a.await(a.filter(prefixed, nil), same, shorter)
		a.await(a.filter(anyPattern, &name), exact, same)
		a.await(a.filter(byName, &name), exact, same, shorter)
	})),
	rule("DescribeAcls/fields", "a filter compares each field that it gives, and implies nothing", withACLs(func(a acls) {
		all := slices.Repeat([]aclBinding{a.binding(a.name, literal)}, 5)
		all[1].Host = "192.0.2.1"
		all[2].Operation = kmsg.ACLOperationAll
		all[3].PermissionType = kmsg.ACLPermissionTypeDeny
		all[4].ResourceType = kmsg.ACLResourceTypeGroup
		a.create(all...)
		a.await(a.filter(anyPattern, nil), all...)
		for _, b := range all {
			f := a.filter(literal, &b.ResourceName)
			f.ResourceType, f.Host, f.Operation, f.PermissionType = b.ResourceType, &b.Host, b.Operation, b.PermissionType
			a.await(f, b)
		}
	})),
	rule("DeleteAcls/filters", "each filter's result lists what it matched, which may be nothing", withACLs(func(a acls) {
		gone, kept := a.binding(a.name, prefixed), a.binding(a.name, literal)
		a.create(gone, kept)
		results := a.delete(a.filter(byName, new(a.name+".x")), a.filter(literal, new(a.name+".x")))
		matched := one(a.trial, "matching ACLs", results[0].MatchingACLs)
		equal(a.trial, "the pattern deleted", matched.ResourcePatternType, prefixed)
		equal(a.trial, "ACLs that the second filter matched", len(results[1].MatchingACLs), 0)
		a.await(a.filter(anyPattern, nil), kept)
	})),
}

// acls are those of a principal and of resources that only one case knows of.
type acls struct {
	*trial
	name string
}

// withACLs runs a case on a server that has an authorizer. One that has none must say so in all three APIs.
func withACLs(run func(acls)) func(*trial) {
	return func(t *trial) {
		a := acls{t, t.newName()}
		everything := a.filter(anyPattern, nil)
		switch a.describe(everything).ErrorCode {
		case kerr.ClusterAuthorizationFailed.Code:
			t.skip("needs a user who may describe and alter the cluster")
		case kerr.SecurityDisabled.Code:
			created := call(t.bootstrap(), &kmsg.CreateACLsRequest{Creations: []aclBinding{a.binding(a.name, literal)}})
			t.code("CreateAcls with no authorizer", one(t, "results", created.Results).ErrorCode, kerr.SecurityDisabled)
			deleted := call(t.bootstrap(), &kmsg.DeleteACLsRequest{Filters: []aclFilter{everything}})
			t.code("DeleteAcls with no authorizer", one(t, "results", deleted.Results).ErrorCode, kerr.SecurityDisabled)
		default:
			t.cleanups = append(t.cleanups, func() { a.delete(everything) })
			run(a)
		}
	}
}

func useACLs(a acls) {
	b, everything := a.binding(a.name, literal), a.filter(anyPattern, nil)
	a.create(b)
	a.await(everything, b)
	matched := one(a.trial, "matching ACLs", a.delete(everything)[0].MatchingACLs)
	equal(a.trial, "the ACL deleted", matched.ResourceName+" "+matched.Principal, b.ResourceName+" "+b.Principal)
	a.await(everything)
}

func (a acls) binding(name string, pattern kmsg.ACLResourcePatternType) aclBinding {
	return aclBinding{
		ResourceType: kmsg.ACLResourceTypeTopic, ResourceName: name, ResourcePatternType: pattern,
		Principal: "User:" + a.name, Host: "*", Operation: kmsg.ACLOperationRead,
		PermissionType: kmsg.ACLPermissionTypeAllow,
	}
}

func (a acls) filter(pattern kmsg.ACLResourcePatternType, name *string) aclFilter {
	return aclFilter{
		ResourceType: kmsg.ACLResourceTypeAny, ResourceName: name, ResourcePatternType: pattern,
		Principal: new("User:" + a.name), Operation: kmsg.ACLOperationAny, PermissionType: kmsg.ACLPermissionTypeAny,
	}
}

func (a acls) create(bindings ...aclBinding) {
	results := call(a.bootstrap(), &kmsg.CreateACLsRequest{Creations: bindings}).Results
	equal(a.trial, "results of CreateAcls", len(results), len(bindings))
	for _, r := range results {
		a.code("CreateAcls", r.ErrorCode, nil)
	}
}

func (a acls) delete(filters ...aclFilter) []kmsg.DeleteACLsResponseResult {
	results := call(a.bootstrap(), &kmsg.DeleteACLsRequest{Filters: filters}).Results
	equal(a.trial, "results of DeleteAcls", len(results), len(filters))
	for _, r := range results {
		a.code("DeleteAcls", r.ErrorCode, nil)
	}
	return results
}

func (a acls) describe(f aclFilter) *kmsg.DescribeACLsResponse {
	return call(a.bootstrap(), &kmsg.DescribeACLsRequest{
		ResourceType: f.ResourceType, ResourceName: f.ResourceName, ResourcePatternType: f.ResourcePatternType,
		Principal: f.Principal, Host: f.Host, Operation: f.Operation, PermissionType: f.PermissionType,
	})
}

// await waits until a filter finds exactly these, since a broker learns of a change after its controller.
func (a acls) await(f aclFilter, bindings ...aclBinding) {
	var want []string
	for _, b := range bindings {
		want = append(want, fmt.Sprint(b))
	}
	slices.Sort(want)
	a.eventually(fmt.Sprintf("DescribeAcls with a %v filter to list %q", f.ResourcePatternType, want), func() bool {
		resp := a.describe(f)
		a.code("DescribeAcls", resp.ErrorCode, nil)
		var got []string
		for _, r := range resp.Resources {
			for _, entry := range r.ACLs {
				got = append(got, fmt.Sprint(aclBinding{
					ResourceType: r.ResourceType, ResourceName: r.ResourceName,
					ResourcePatternType: r.ResourcePatternType,
					Principal:           entry.Principal, Host: entry.Host, Operation: entry.Operation,
					PermissionType: entry.PermissionType,
				}))
			}
		}
		slices.Sort(got)
		return slices.Equal(got, want)
	})
}
