package handlers

import (
	"errors"
	"fmt"
	"hash/maphash"
	"math"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/internal/clock"
	"github.com/sluice/sluice/internal/debt"
	"github.com/sluice/sluice/requestchannel"
)

// Each gives every user or client id an allowance of its own, when it is a [Quota]'s User or ClientID.
const Each = "<default>"

// Quota limits the rates of some clients. One that goes over gets its reply at once, with
// throttle_time_ms set on a typed route, and its next request waits that long. It is held to the
// rate whether or not it pauses by itself.
//
// For each of the three rates the most specific quota that sets it applies, in Kafka's order: a
// named user comes before Each user and before none, and within those the client id likewise.
type Quota struct {
	// User and ClientID choose the clients: a name, [Each], or empty to take no account of it.
	// Connections that agree in those that are set share one allowance. With both empty, the
	// whole plane does.
	User, ClientID string

	// BytesIn and BytesOut are the bytes a second of requests and of replies. Zero leaves the rate
	// to a less specific quota, and +Inf lifts it. Under BytesOut, a typed Fetch has its MaxBytes
	// lowered to a quarter of a second's worth, so that one reply does not cause a long pause.
	BytesIn, BytesOut float64

	// RequestTime is the share of one worker's time that handlers may take: 0.25 is Kafka's
	// request_percentage of 25.
	RequestTime float64
}

// quotaBurst is how far ahead of its rates a client may run before it is throttled.
const quotaBurst = 200 * time.Millisecond

const (
	bytesIn = iota
	bytesOut
	requestTime
	resources
)

func (q *Quota) rates() [resources]float64 {
	return [...]float64{bytesIn: q.BytesIn, bytesOut: q.BytesOut, requestTime: q.RequestTime * float64(time.Second)}
}

type quotaKey struct{ user, clientID string }

// quotaTable is a set of quotas. The debts outlast it, so that changing one quota forgives no other.
type quotaTable struct {
	rates map[quotaKey][resources]float64
	users map[string]bool // those that are named
	debts *quotaDebts
}

// quotaDebts are kept by the hash of an account, since a client id can be 32 KiB long.
type quotaDebts [resources]debt.Ledger[uint64]

type account struct {
	written, actual quotaKey
	rate            float64
}

var accountSeed = maphash.MakeSeed()

// newQuotaTable returns nil if there are no quotas.
func newQuotaTable(quotas []Quota, debts *quotaDebts) (*quotaTable, error) {
	if len(quotas) == 0 {
		return nil, nil
	}
	t := &quotaTable{rates: make(map[quotaKey][resources]float64), users: make(map[string]bool), debts: debts}
	for _, q := range quotas {
		key := quotaKey{q.User, q.ClientID}
		if _, repeated := t.rates[key]; repeated {
			return nil, fmt.Errorf("there are two quotas for user %q and client id %q", q.User, q.ClientID)
		}
		for _, rate := range q.rates() {
			if rate < 0 || math.IsNaN(rate) {
				return nil, fmt.Errorf("the quota for user %q and client id %q has a rate that is negative or not a number", q.User, q.ClientID)
			}
		}
		t.rates[key] = q.rates()
		if q.User != "" {
			t.users[q.User] = true
		}
	}
	return t, nil
}

// allowance is the rates and accounts that apply to one user and client id.
type allowance struct {
	table    *quotaTable
	clientID string
	rates    [resources]float64 // 0 where there is no limit
	accounts [resources]uint64
}

func (t *quotaTable) allowanceOf(user, clientID string) *allowance {
	a := &allowance{table: t, clientID: clientID}
	type choice struct{ written, actual string }
	choices := func(name string) []choice {
		all := []choice{{name, name}, {Each, name}, {"", ""}}
		if name == "" {
			return all[1:]
		}
		return all
	}
	for _, u := range choices(user) {
		for _, id := range choices(clientID) {
			written := quotaKey{u.written, id.written}
			for resource, rate := range t.rates[written] {
				if a.rates[resource] == 0 && rate > 0 {
					a.rates[resource] = rate
					a.accounts[resource] = maphash.Comparable(accountSeed, account{written, quotaKey{u.actual, id.actual}, rate})
				}
			}
		}
	}
	return a
}

// charge records a use of each resource and returns how long the client must now wait.
func (a *allowance) charge(used [resources]int64, now clock.Instant) (wait time.Duration) {
	for resource, rate := range a.rates {
		if rate > 0 {
			owed := a.table.debts[resource].Charge(a.accounts[resource], debt.Cost(float64(used[resource]), rate), now)
			wait = max(wait, owed-quotaBurst)
		}
	}
	return wait
}

// throttled reports whether a request with the given client id has to wait for its quota.
func (c *Conn) throttled(clientID []byte, now clock.Instant) bool {
	table := c.pool.settings.Load().quotas
	switch {
	case table == nil || (c.login != nil && c.login.stage != loggedIn):
		c.quota, c.resumeAt = nil, c.heldUntil
	case c.quota == nil || c.quota.table != table || c.quota.clientID != string(clientID):
		// Old debts count, or a client could shed them by reconnecting.
		if c.quota != nil && c.quota.table != table {
			c.resumeAt = c.heldUntil
		}
		user := c.ListedName(func(name string) bool { return table.users[name] })
		c.quota = table.allowanceOf(user, string(clientID))
		c.resumeAt = max(c.resumeAt, now.Add(c.quota.charge([resources]int64{}, now)))
	}
	return now < c.resumeAt && c.pipe.Flags()&requestchannel.Draining == 0
}

var errResetWhileThrottled = errors.New("the client left requests that its quota would not have let run soon")

// awaitQuota sees that a throttled connection is not kept for long after a reset. Running its
// requests early would be a way around the quota, so they are dropped.
func (c *Conn) awaitQuota(now clock.Instant) {
	if c.cutOff && c.resumeAt.Sub(now) > c.pool.channel.Limits().CloseGrace {
		c.pipe.Refuse(requestchannel.ClientReset, errResetWhileThrottled)
	}
}

// SkipQuota exempts the call from every quota, as Kafka exempts a follower's Fetch.
func (c *Call) SkipQuota() {
	if fetch, ok := c.request.(*kmsg.FetchRequest); ok && c.quota != nil && c.quota.asked != nil {
		fetch.MinBytes, fetch.MaxBytes = c.quota.asked[0], c.quota.asked[1]
	}
	c.quota = nil
}

// Throttle pauses the call's connection as a quota would, for limits that the program keeps itself.
// The reply is sent as usual, with throttle_time_ms set on a typed route, and the next request waits
// for d after that. The longest of several pauses counts. A drain ends it.
func (c *Call) Throttle(d time.Duration) { c.pause = max(c.pause, d) }

// metering is what a call under a quota keeps.
type metering struct {
	*allowance
	asked *[2]int32 // a Fetch's MinBytes and MaxBytes, if they were lowered
}

func (c *Call) meter(a *allowance) {
	c.quota = &metering{allowance: a}
	fetch, ok := c.request.(*kmsg.FetchRequest)
	if share := a.rates[bytesOut] / 4; ok && share > 0 && share < float64(fetch.MaxBytes) {
		c.quota.asked = &[2]int32{fetch.MinBytes, fetch.MaxBytes}
		fetch.MaxBytes = max(int32(share), 1)
		fetch.MinBytes = min(fetch.MinBytes, fetch.MaxBytes)
	}
}

// chargeQuota charges a finished call, pauses its connection if need be, and returns the pause.
func (c *Call) chargeQuota(now clock.Instant) time.Duration {
	if c.quota == nil && c.pause == 0 {
		return 0
	}
	wait := c.pause
	c.conn.heldUntil = max(c.conn.heldUntil, now.Add(c.pause))
	if c.quota != nil {
		used := [...]int64{bytesIn: int64(c.requestBytes), bytesOut: int64(c.replyBytes), requestTime: int64(c.local)}
		wait = max(wait, c.quota.charge(used, now))
	}
	c.quota, c.pause = nil, 0
	c.conn.resumeAt = max(c.conn.resumeAt, now.Add(wait))
	if c.watch != nil {
		c.watch.outcome.Throttle = wait
	}
	return wait
}

// announceThrottle puts a pause into a typed response, and reports whether that changed it.
func announceThrottle(resp kmsg.Response, wait time.Duration) bool {
	throttled, ok := resp.(interface {
		kmsg.ThrottleResponse
		kmsg.SetThrottleResponse
	})
	if !ok {
		return false
	}
	millis := int32(min(wait.Milliseconds(), math.MaxInt32))
	if already, _ := throttled.Throttle(); already >= millis { // a proxy's upstream may have asked for more
		return false
	}
	throttled.SetThrottle(millis)
	return true
}
