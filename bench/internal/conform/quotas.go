package conform

import (
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	producerRate, consumerRate, requestShare = "producer_byte_rate", "consumer_byte_rate", "request_percentage"

	userType, clientType = "user", "client-id"
)

type (
	quotaEntity = []kmsg.AlterClientQuotasRequestEntryEntity
	quotaEntry  = kmsg.AlterClientQuotasRequestEntry
	quotaOp     = kmsg.AlterClientQuotasRequestEntryOp
	quotaFilter = kmsg.DescribeClientQuotasRequestComponent
	quotaValues = map[string]float64
)

func setQuota(key string, value float64) quotaOp { return quotaOp{Key: key, Value: value} }
func removeQuota(key string) quotaOp             { return quotaOp{Key: key, Remove: true} }

func exactly(entityType, name string) quotaFilter {
	return quotaFilter{EntityType: entityType, Match: &name}
}

// quotaUser returns an entity that no real client matches. Its quotas are removed at the end.
func (t *trial) quotaUser(name string, more ...kmsg.AlterClientQuotasRequestEntryEntity) quotaEntity {
	t.need(kmsg.AlterClientQuotas, 0)
	t.need(kmsg.DescribeClientQuotas, 0)
	entity := append(quotaEntity{{Type: userType, Name: &name}}, more...)
	t.cleanups = append(t.cleanups, func() {
		code := t.alterQuota(entity, removeQuota(producerRate), removeQuota(consumerRate), removeQuota(requestShare))
		t.code("removing the quotas", code, nil)
	})
	return entity
}

func (t *trial) alterQuotas(req *kmsg.AlterClientQuotasRequest) int16 {
	return one(t, "entities", call(t.controller(), req).Entries).ErrorCode
}

func (t *trial) alterQuota(entity quotaEntity, ops ...quotaOp) int16 {
	return t.alterQuotas(&kmsg.AlterClientQuotasRequest{Entries: []quotaEntry{{Entity: entity, Ops: ops}}})
}

// describeQuotas keys what it finds by the entity's client id: a name, "default" or "none".
func (t *trial) describeQuotas(strict bool, filters ...quotaFilter) map[string]quotaValues {
	resp := call(t.bootstrap(), &kmsg.DescribeClientQuotasRequest{Components: filters, Strict: strict})
	t.code("DescribeClientQuotas", resp.ErrorCode, nil)
	found := map[string]quotaValues{}
	for _, entry := range resp.Entries {
		client := "none"
		for _, part := range entry.Entity {
			if part.Type == clientType && part.Name == nil {
				client = "default"
			} else if part.Type == clientType {
				client = *part.Name
			}
		}
		found[client] = quotaValues{}
		for _, value := range entry.Values {
			found[client][value.Key] = value.Value
		}
	}
	return found
}

func (t *trial) awaitQuota(user string, want quotaValues) {
	t.eventually("DescribeClientQuotas to show "+show(want), func() bool {
		got, listed := t.describeQuotas(true, exactly(userType, user))["none"]
		return maps.Equal(got, want) && listed == (want != nil)
	})
}

func useQuotas(t *trial) {
	name := t.newName()
	user := t.quotaUser(name)
	t.code("setting two", t.alterQuota(user, setQuota(producerRate, 1024), setQuota(requestShare, 12.5)), nil)
	t.awaitQuota(name, quotaValues{producerRate: 1024, requestShare: 12.5})
	t.code("changing them", t.alterQuota(user, removeQuota(producerRate), setQuota(consumerRate, 2048)), nil)
	t.awaitQuota(name, quotaValues{consumerRate: 2048, requestShare: 12.5})
	t.code("removing the rest", t.alterQuota(user, removeQuota(consumerRate), removeQuota(requestShare)), nil)
	t.awaitQuota(name, nil)
}

var quotaRules = []Case{
	rule("AlterClientQuotas/bad-value", "a bad key or value gets INVALID_REQUEST, and changes nothing", func(t *trial) {
		name := t.newName()
		user := t.quotaUser(name)
		for _, bad := range []quotaOp{
			setQuota(producerRate, 0), setQuota(producerRate, -1), setQuota(producerRate, 1.5),
			setQuota(producerRate, 1e19), setQuota(requestShare, math.NaN()), setQuota(requestShare, math.Inf(1)),
			setQuota("connection_creation_rate", 1), setQuota("unknown", 1), setQuota(consumerRate, 2),
		} {
			t.code(show(bad), t.alterQuota(user, setQuota(consumerRate, 1), bad), kerr.InvalidRequest)
		}
		t.code("removing an unknown key", t.alterQuota(user, removeQuota("unknown"), setQuota(producerRate, 7)), nil)
		t.awaitQuota(name, quotaValues{producerRate: 7})
	}),
	rule("AlterClientQuotas/bad-entity", "a bad entity gets INVALID_REQUEST", func(t *trial) {
		name := t.newName()
		for i, bad := range []quotaEntity{
			nil, {{Type: userType, Name: new("")}}, {{Type: "unknown", Name: &name}},
			{{Type: userType, Name: &name}, {Type: "ip"}},
		} {
			t.code("entity "+show(i), t.alterQuota(bad, setQuota(producerRate, math.MaxInt32)), kerr.InvalidRequest)
		}
	}),
	rule("AlterClientQuotas/repeated", "an entity named twice gets one INVALID_REQUEST", func(t *trial) {
		entry := quotaEntry{Entity: t.quotaUser(t.newName()), Ops: []quotaOp{setQuota(producerRate, 1)}}
		req := &kmsg.AlterClientQuotasRequest{Entries: []quotaEntry{entry, entry}}
		t.code("the entity", t.alterQuotas(req), kerr.InvalidRequest)
	}),
	rule("AlterClientQuotas/validate-only", "validating changes nothing", func(t *trial) {
		name := t.newName()
		entry := quotaEntry{Entity: t.quotaUser(name), Ops: []quotaOp{setQuota(producerRate, 1)}}
		req := &kmsg.AlterClientQuotasRequest{Entries: []quotaEntry{entry}, ValidateOnly: true}
		t.code("validating", t.alterQuotas(req), nil)
		t.code("a later change", t.alterQuota(entry.Entity, setQuota(consumerRate, 2)), nil)
		t.awaitQuota(name, quotaValues{consumerRate: 2})
	}),
	rule("DescribeClientQuotas/filters", "a filter matches by name, by default or by type", checkQuotaFilters),
	rule("DescribeClientQuotas/bad-filter", "a bad filter is refused", func(t *trial) {
		anyOf := func(entityType string) quotaFilter {
			return quotaFilter{EntityType: entityType, MatchType: kmsg.QuotasMatchTypeAny}
		}
		describe := func(filters ...quotaFilter) int16 {
			return call(t.bootstrap(), &kmsg.DescribeClientQuotasRequest{Components: filters}).ErrorCode
		}
		t.code("an unknown type", describe(anyOf("unknown")), kerr.UnsupportedVersion)
		for what, filters := range map[string][]quotaFilter{
			"an empty type":         {anyOf("")},
			"a repeated type":       {anyOf(userType), anyOf(userType)},
			"an address and a user": {anyOf("ip"), anyOf(userType)},
			"an exact null":         {{EntityType: userType}},
			"a named default":       {{EntityType: userType, MatchType: kmsg.QuotasMatchTypeDefault, Match: new("a")}},
			"an unknown match type": {{EntityType: userType, MatchType: 3}},
		} {
			t.code(what, describe(filters...), kerr.InvalidRequest)
		}
	}),
}

func checkQuotaFilters(t *trial) {
	name := t.newName()
	for _, more := range []quotaEntity{{{Type: clientType}}, {{Type: clientType, Name: new("named")}}, nil} {
		t.code("setting a quota", t.alterQuota(t.quotaUser(name, more...), setQuota(producerRate, 1)), nil)
	}
	t.awaitQuota(name, quotaValues{producerRate: 1}) // which was the last
	expect := func(want string, strict bool, client ...quotaFilter) {
		found := t.describeQuotas(strict, append(client, exactly(userType, name))...)
		equal(t, "the client ids that were found", strings.Join(slices.Sorted(maps.Keys(found)), " "), want)
	}
	expect("default named none", false)
	expect("none", true)
	expect("named", true, exactly(clientType, "named"))
	expect("", false, exactly(clientType, "other"))
	expect("default", false, quotaFilter{EntityType: clientType, MatchType: kmsg.QuotasMatchTypeDefault})
	expect("default named", true, quotaFilter{EntityType: clientType, MatchType: kmsg.QuotasMatchTypeAny})
	equal(t, "the entities of a strict, empty filter", len(t.describeQuotas(true)), 0)
}
