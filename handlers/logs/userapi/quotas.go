package userapi

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/handlers/logs/internal/reject"
)

// Kafka's types of entity, and its names for what a quota limits.
const (
	userType, clientType, addressType = "user", "client-id", "ip"

	bytesIn, bytesOut, requestTime = "producer_byte_rate", "consumer_byte_rate", "request_percentage"
	mutationRate, connectionRate   = "controller_mutation_rate", "connection_creation_rate"
)

// An entity chooses clients as a [handlers.Quota] does: by name, by [handlers.Each], or not at all.
type entity struct {
	User     string `json:",omitempty"`
	ClientID string `json:",omitempty"`
}

// rates are by Kafka's names. A stored map is never written to.
type rates map[string]float64

type quotaChange struct {
	entity
	Rates rates // zero removes one
}

var (
	errNoEntity        = reject.With(kerr.InvalidRequest, "the entity is empty")
	errTooManyEntities = reject.With(kerr.PolicyViolation, "at most %d entities may have quotas", maxEntities)
	errMutationRate    = reject.With(kerr.InvalidRequest, "%s is refused: this server cannot enforce it", mutationRate)
)

// Quotas returns the quotas, in a fixed order, for [handlers.LiveQuotas.Set].
func (a *Accounts) Quotas() (quotas []handlers.Quota) {
	for _, e := range a.entities() {
		r := a.quotas[e]
		quotas = append(quotas, handlers.Quota{
			User: e.User, ClientID: e.ClientID,
			BytesIn: r[bytesIn], BytesOut: r[bytesOut], RequestTime: r[requestTime] / 100,
		})
	}
	return quotas
}

func isEnforced(key string) bool { return key == bytesIn || key == bytesOut || key == requestTime }

func checkRate(key string, rate float64) error {
	const slack = 1e-6 // Kafka's
	switch {
	case key == mutationRate:
		return errMutationRate
	case !isEnforced(key):
		return reject.With(kerr.InvalidRequest, "users and clients have no quota called %.64q", key)
	case rate <= 0 || math.IsNaN(rate) || math.IsInf(rate, 0):
		return reject.With(kerr.InvalidRequest, "%s must be a finite number above 0", key)
	case key != requestTime && (rate > math.MaxInt64 || math.Abs(rate-math.Round(rate)) > slack):
		return reject.With(kerr.InvalidRequest, "%s must be a whole number that fits in 64 bits", key)
	}
	return nil
}

func (e entity) check() error {
	if e == (entity{}) {
		return errNoEntity
	}
	return cmp.Or(checkName(kerr.InvalidRequest, e.User), checkName(kerr.InvalidRequest, e.ClientID))
}

func (a *Accounts) changeQuota(c *quotaChange) error {
	if err := c.check(); err != nil {
		return err
	}
	old, exists := a.quotas[c.entity]
	next := rates{}
	maps.Copy(next, old)
	for _, key := range slices.Sorted(maps.Keys(c.Rates)) { // so that every node finds the same fault
		if c.Rates[key] == 0 {
			delete(next, key)
			continue
		}
		if err := checkRate(key, c.Rates[key]); err != nil {
			return err
		}
		next[key] = c.Rates[key]
	}
	switch {
	case len(next) == 0:
		delete(a.quotas, c.entity)
	case !exists && len(a.quotas) >= maxEntities:
		return errTooManyEntities
	default:
		a.quotas[c.entity] = next
	}
	return nil
}

func (a *Accounts) quotaEntry(e entity) (_ Change, exists bool) {
	stored, exists := a.quotas[e]
	return Change{quota: &quotaChange{e, stored}}, exists
}
