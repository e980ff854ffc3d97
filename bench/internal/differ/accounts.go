package differ

import (
	"crypto/rand"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// These name only the sequence's own users, and resources that nothing else uses.
var accountMoves = []move{
	{kmsg.CreateACLs, 2, writes, (*sequence).createACLs},
	{kmsg.DescribeACLs, 2, reads, (*sequence).describeACLs},
	{kmsg.DeleteACLs, 1, writes, (*sequence).deleteACLs},
	{kmsg.AlterUserSCRAMCredentials, 2, writes, (*sequence).alterUsers},
	{kmsg.DescribeUserSCRAMCredentials, 1, reads, (*sequence).describeUsers},
	{kmsg.AlterClientQuotas, 2, writes, (*sequence).alterQuotas},
	{kmsg.DescribeClientQuotas, 2, reads, (*sequence).describeQuotas},
}

type quotaEntity = kmsg.AlterClientQuotasRequestEntryEntity

func (s *sequence) users() []string { return []string{s.prefix + "u", s.prefix + "U =,é"} }
func (s *sequence) user() string    { return pick(s, s.users()...) }

func (s *sequence) binding() kmsg.CreateACLsRequestCreation {
	return kmsg.CreateACLsRequestCreation{
		ResourceType:        mostly(s, pick(s, kmsg.ACLResourceTypeTopic, kmsg.ACLResourceTypeGroup), 0, 1, 5, 6, 7, 99),
		ResourceName:        s.prefix + pick(s, "acl", "acl.a"),
		ResourcePatternType: mostly(s, pick(s, kmsg.ACLResourcePatternTypeLiteral, kmsg.ACLResourcePatternTypePrefixed), 0, 1, 2),
		Principal:           "User:" + s.user(),
		Host:                mostly(s, "*", "127.0.0.1"),
		Operation:           mostly(s, pick(s, kmsg.ACLOperationRead, kmsg.ACLOperationAll), 0, 1, 12, 99),
		PermissionType:      mostly(s, pick(s, kmsg.ACLPermissionTypeAllow, kmsg.ACLPermissionTypeDeny), 0, 1),
	}
}

// filter always has a principal, so that it matches no one else's.
func (s *sequence) filter() kmsg.DeleteACLsRequestFilter {
	b := s.binding()
	return kmsg.DeleteACLsRequestFilter{
		ResourceType: pick(s, b.ResourceType, kmsg.ACLResourceTypeAny), ResourceName: pick(s, &b.ResourceName, nil),
		ResourcePatternType: pick(s, b.ResourcePatternType, kmsg.ACLResourcePatternTypeAny, kmsg.ACLResourcePatternTypeMatch),
		Principal:           &b.Principal, Host: pick(s, &b.Host, nil),
		Operation: pick(s, b.Operation, kmsg.ACLOperationAny), PermissionType: pick(s, b.PermissionType, kmsg.ACLPermissionTypeAny),
	}
}

func (s *sequence) createACLs() {
	send(s, &kmsg.CreateACLsRequest{Version: s.version(kmsg.CreateACLs), Creations: some(s, s.binding)})
	s.settle()
}

func (s *sequence) describeACLs() {
	f := s.filter()
	send(s, &kmsg.DescribeACLsRequest{
		Version: s.version(kmsg.DescribeACLs), ResourceType: f.ResourceType, ResourceName: f.ResourceName,
		ResourcePatternType: f.ResourcePatternType, Principal: f.Principal, Host: f.Host,
		Operation: f.Operation, PermissionType: f.PermissionType,
	})
}

func (s *sequence) deleteACLs() {
	send(s, &kmsg.DeleteACLsRequest{Version: s.version(kmsg.DeleteACLs), Filters: some(s, s.filter)})
	s.settle()
}

func (s *sequence) alterUsers() {
	req := &kmsg.AlterUserSCRAMCredentialsRequest{Version: s.version(kmsg.AlterUserSCRAMCredentials)}
	mechanism := func() int8 { return mostly(s, pick[int8](s, 1, 2), 0, 3) }
	if s.chance(80) {
		req.Upsertions = some(s, func() kmsg.AlterUserSCRAMCredentialsRequestUpsertion {
			u := kmsg.AlterUserSCRAMCredentialsRequestUpsertion{
				Name: mostly(s, s.user(), ""), Mechanism: mechanism(), Iterations: mostly[int32](s, 4096, 4095, 16384, 16385, 0, -1), Salt: []byte("salt"),
			}
			u.SaltedPassword = secret(32 * max(int(u.Mechanism), 1))
			return u
		})
	}
	if req.Upsertions == nil || s.odd() {
		req.Deletions = some(s, func() kmsg.AlterUserSCRAMCredentialsRequestDeletion {
			return kmsg.AlterUserSCRAMCredentialsRequestDeletion{Name: mostly(s, s.user(), ""), Mechanism: mechanism()}
		})
	}
	send(s, req)
	s.settle()
}

// secret does not come from the seed, so that no one can log in with it.
func secret(length int) []byte {
	key := make([]byte, length)
	_, _ = rand.Read(key) // it never fails
	return key
}

func (s *sequence) describeUsers() {
	req := &kmsg.DescribeUserSCRAMCredentialsRequest{Version: s.version(kmsg.DescribeUserSCRAMCredentials)}
	if s.chance(70) {
		req.Users = some(s, func() kmsg.DescribeUserSCRAMCredentialsRequestUser {
			return kmsg.DescribeUserSCRAMCredentialsRequestUser{Name: s.user()}
		})
	}
	send(s, req)
}

func (s *sequence) entity() []quotaEntity {
	user, client := quotaEntity{Type: "user", Name: new(s.user())}, quotaEntity{Type: "client-id", Name: new(s.user())}
	return mostly(s, pick(s, []quotaEntity{user}, []quotaEntity{client}, []quotaEntity{user, client}),
		nil, []quotaEntity{user, user}, []quotaEntity{user, {Type: "client-id"}}, []quotaEntity{{Type: "unknown", Name: user.Name}},
		[]quotaEntity{user, {Type: "client-id", Name: new("")}})
}

func (s *sequence) alterQuotas() {
	req := &kmsg.AlterClientQuotasRequest{Version: s.version(kmsg.AlterClientQuotas), ValidateOnly: s.chance(20)}
	req.Entries = some(s, func() kmsg.AlterClientQuotasRequestEntry {
		return kmsg.AlterClientQuotasRequestEntry{Entity: s.entity(), Ops: some(s, func() kmsg.AlterClientQuotasRequestEntryOp {
			return kmsg.AlterClientQuotasRequestEntryOp{
				Key:   mostly(s, pick(s, "producer_byte_rate", "consumer_byte_rate"), "request_percentage", "unknown"),
				Value: mostly(s, 1e6, 0, -1, 1.5, 1e30), Remove: s.chance(20),
			}
		})}
	})
	send(s, req)
	s.settle()
}

func (s *sequence) describeQuotas() {
	req := &kmsg.DescribeClientQuotasRequest{Version: s.version(kmsg.DescribeClientQuotas), Strict: s.chance(50)}
	for _, part := range s.entity() {
		c := kmsg.DescribeClientQuotasRequestComponent{EntityType: part.Type, MatchType: mostly(s, pick[kmsg.QuotasMatchType](s, 0, 2), 1, 3)}
		if (c.MatchType == 0) != s.odd() {
			c.Match = part.Name
		}
		req.Components = append(req.Components, c)
	}
	send(s, req)
}
