package userapi

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/handlers/logs/internal/reject"
)

type namedPart = kmsg.AlterClientQuotasResponseEntryEntity

var (
	errRepeatedEntity = reject.With(kerr.InvalidRequest, "the request names this entity more than once")
	errAddressQuota   = reject.With(kerr.InvalidRequest,
		"%s is refused: this server takes a rate for each address only from its settings", connectionRate)
)

// alterQuotas answers once for each entity, and makes all of an entity's changes or none.
func (s *Server) alterQuotas(ctx context.Context,
	req *kmsg.AlterClientQuotasRequest, resp *kmsg.AlterClientQuotasResponse,
) {
	var plans []plan
	places := map[string]int{}
	for _, entry := range req.Entries {
		parts, key := canonical(entry.Entity)
		if place, repeated := places[key]; repeated {
			plans[place].err = errRepeatedEntity
			continue
		}
		change, err := planQuota(parts, entry.Ops)
		places[key] = len(plans)
		plans = append(plans, plan{Change{quota: change}, err})
		resp.Entries = append(resp.Entries, kmsg.AlterClientQuotasResponseEntry{Entity: parts})
	}
	s.commit(ctx, plans, req.ValidateOnly)
	for i, p := range plans {
		resp.Entries[i].ErrorCode, resp.Entries[i].ErrorMessage = reject.Explain(p.err)
	}
}

// canonical puts an entity's parts in order, and returns a key for it. As in Kafka, the last name that
// is given for a type counts.
func canonical(given []kmsg.AlterClientQuotasRequestEntryEntity) (parts []namedPart, _ string) {
	names := map[string]*string{}
	for _, p := range given {
		names[p.Type] = p.Name
	}
	var key strings.Builder
	for _, entityType := range slices.Sorted(maps.Keys(names)) {
		name := names[entityType]
		parts = append(parts, namedPart{Type: entityType, Name: name})
		fmt.Fprintf(&key, "%q", entityType)
		if name != nil {
			fmt.Fprintf(&key, "=%q", *name)
		}
	}
	return parts, key.String()
}

func planQuota(parts []namedPart, ops []kmsg.AlterClientQuotasRequestEntryOp) (*quotaChange, error) {
	e, err := entityOf(parts)
	if err != nil {
		return nil, err
	}
	change := &quotaChange{e, rates{}}
	seen := map[string]bool{}
	for _, op := range ops {
		switch {
		case seen[op.Key]:
			return nil, reject.With(kerr.InvalidRequest, "the request alters %.64q more than once", op.Key)
		case !op.Remove:
			if err := checkRate(op.Key, op.Value); err != nil {
				return nil, err
			}
			change.Rates[op.Key] = op.Value
		case isEnforced(op.Key): // removing any other is allowed, and does nothing
			change.Rates[op.Key] = 0
		}
		seen[op.Key] = true
	}
	return change, nil
}

func entityOf(parts []namedPart) (e entity, _ error) {
	for _, p := range parts {
		name := handlers.Each
		if p.Name != nil {
			name = *p.Name
		}
		switch {
		case !isEntityType(p.Type):
			return e, reject.With(kerr.InvalidRequest, "there is no entity type %.64q", p.Type)
		case p.Type == addressType && len(parts) > 1:
			return e, errAddressWithOthers
		case p.Type == addressType:
			return e, errAddressQuota
		case name == "" || (p.Name != nil && name == handlers.Each):
			return e, reject.With(kerr.InvalidRequest, "a %s cannot be called %q; the default has no name", p.Type, name)
		case p.Type == userType:
			e.User = name
		default:
			e.ClientID = name
		}
	}
	return e, e.check()
}
