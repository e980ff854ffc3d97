package userapi

import (
	"context"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/handlers/logs/internal/reject"
)

type (
	component = kmsg.DescribeClientQuotasRequestComponent
	part      = kmsg.DescribeClientQuotasResponseEntryEntity // a nil Name is the default
)

var errAddressWithOthers = reject.With(kerr.InvalidRequest,
	"the type %s cannot be combined with %s or %s", addressType, userType, clientType)

func isEntityType(name string) bool {
	return name == userType || name == clientType || name == addressType
}

func (s *Server) describeQuotas(ctx context.Context,
	req *kmsg.DescribeClientQuotasRequest, resp *kmsg.DescribeClientQuotasResponse,
) {
	if err := checkFilter(req.Components); err != nil {
		resp.ErrorCode, resp.ErrorMessage = reject.Explain(err)
		return
	}
	accounts := s.fresh(ctx)
	resp.ErrorMessage, resp.Entries = new(""), []kmsg.DescribeClientQuotasResponseEntry{} // neither is null in Kafka's
	for _, e := range accounts.entities() {
		entry := kmsg.DescribeClientQuotasResponseEntry{Entity: e.parts()}
		if !passes(entry.Entity, req) {
			continue
		}
		stored := accounts.quotas[e]
		for _, key := range slices.Sorted(maps.Keys(stored)) {
			entry.Values = append(entry.Values, kmsg.DescribeClientQuotasResponseEntryValue{Key: key, Value: stored[key]})
		}
		resp.Entries = append(resp.Entries, entry)
	}
}

func checkFilter(components []component) error {
	seen := map[string]bool{}
	for _, c := range components {
		switch {
		case c.EntityType == "" || seen[c.EntityType]:
			return reject.With(kerr.InvalidRequest, "an entity type is empty or repeated")
		case !isEntityType(c.EntityType):
			return reject.With(kerr.UnsupportedVersion, "there is no entity type %.64q", c.EntityType)
		case c.MatchType < kmsg.QuotasMatchTypeExact || c.MatchType > kmsg.QuotasMatchTypeAny:
			return reject.With(kerr.InvalidRequest, "there is no match type %d", c.MatchType)
		case (c.MatchType == kmsg.QuotasMatchTypeExact) != (c.Match != nil):
			return reject.With(kerr.InvalidRequest, "an exact match needs a name, and the other kinds take none")
		}
		seen[c.EntityType] = true
	}
	if seen[addressType] && len(seen) > 1 {
		return errAddressWithOthers
	}
	return nil
}

func (e entity) parts() (parts []part) {
	add := func(entityType, name string) {
		if name == handlers.Each {
			parts = append(parts, part{Type: entityType})
		} else if name != "" {
			parts = append(parts, part{Type: entityType, Name: &name})
		}
	}
	add(clientType, e.ClientID)
	add(userType, e.User)
	return parts
}

func passes(parts []part, filter *kmsg.DescribeClientQuotasRequest) bool {
	for _, c := range filter.Components {
		if !slices.ContainsFunc(parts, func(p part) bool { return matches(p, c) }) {
			return false
		}
	}
	return !filter.Strict || len(parts) == len(filter.Components)
}

func matches(p part, c component) bool {
	switch {
	case p.Type != c.EntityType:
		return false
	case c.MatchType == kmsg.QuotasMatchTypeExact:
		return p.Name != nil && *p.Name == *c.Match
	case c.MatchType == kmsg.QuotasMatchTypeDefault:
		return p.Name == nil
	}
	return true
}
