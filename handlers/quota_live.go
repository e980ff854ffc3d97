package handlers

import (
	"cmp"
	"slices"
	"sync"
)

// LiveQuotas are quotas that change while a server runs, such as those that clients set through Kafka's
// API. A route carries them to every data plane that serves it: see [Route.Quotas]. The zero value has
// none, and is safe for concurrent use.
type LiveQuotas struct {
	mu     sync.Mutex
	quotas []Quota
	pools  []*Pool
}

// Quotas returns the route with quotas for the whole of its data plane. Where the plane's configuration
// sets the same rate for the same User and ClientID, the live one counts. They outlast a Reconfigure.
func (r Route) Quotas(live *LiveQuotas) Route {
	r.quotas = live
	return r
}

// Set replaces the quotas, and returns once they are in force. After an error nothing has changed.
func (l *LiveQuotas) Set(quotas []Quota) error {
	if _, err := newQuotaTable(quotas, nil); err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if slices.Equal(l.quotas, quotas) {
		return nil
	}
	l.quotas = slices.Clone(quotas)
	for _, p := range l.pools {
		l.give(p)
	}
	return nil
}

func (l *LiveQuotas) give(p *Pool) { p.changeSettings(func(s *poolSettings) { s.live = l.quotas }) }

func (l *LiveQuotas) attach(p *Pool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.pools = append(l.pools, p)
	l.give(p)
}

func (l *LiveQuotas) detach(p *Pool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.pools = slices.DeleteFunc(l.pools, func(other *Pool) bool { return other == p })
}

// liveQuotas returns those of the last route that has any, or else a set that stays empty.
func (m *Mux) liveQuotas(plane string) *LiveQuotas {
	live := new(LiveQuotas)
	for _, r := range m.routes {
		if plane != "control" { // which must still answer whoever has to mend a quota
			live = cmp.Or(r.quotas, live)
		}
	}
	return live
}

// overlay returns the configured quotas with the live ones on top, rate by rate.
func overlay(configured, live []Quota) []Quota {
	merged := slices.Clone(configured)
	places := make(map[quotaKey]int, len(configured))
	for i, q := range configured {
		places[quotaKey{q.User, q.ClientID}] = i
	}
	for _, q := range live {
		place, both := places[quotaKey{q.User, q.ClientID}]
		if !both {
			merged = append(merged, q)
			continue
		}
		under := &merged[place]
		under.BytesIn = cmp.Or(q.BytesIn, under.BytesIn)
		under.BytesOut = cmp.Or(q.BytesOut, under.BytesOut)
		under.RequestTime = cmp.Or(q.RequestTime, under.RequestTime)
	}
	return merged
}
