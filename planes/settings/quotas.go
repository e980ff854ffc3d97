package settings

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/sluice/sluice/handlers"
)

const quotaPrefix = "quota."

// quotaRates are Kafka's names for what a quota limits.
var quotaRates = map[string]func(q *handlers.Quota, rate float64){
	"producer_byte_rate": func(q *handlers.Quota, rate float64) { q.BytesIn = rate },
	"consumer_byte_rate": func(q *handlers.Quota, rate float64) { q.BytesOut = rate },
	"request_percentage": func(q *handlers.Quota, rate float64) { q.RequestTime = rate / 100 },
}

// quotaName follows the entity paths of kafka-configs.sh. Users and client ids may contain dots.
var quotaName = regexp.MustCompile(`^quota\.(?:users\.(.+?)\.)?(?:clients\.(.+)\.)?([^.]+)$`)

// isQuota leaves out Kafka's other names with the prefix, such as quota.window.num.
func isQuota(name string) bool {
	rest, ok := strings.CutPrefix(name, quotaPrefix)
	return ok && (strings.HasPrefix(rest, "user") || strings.HasPrefix(rest, "client") || quotaRates[rest] != nil)
}

func (s *Settings) addQuota(name string) error {
	match := quotaName.FindStringSubmatch(name)
	if match == nil || quotaRates[match[3]] == nil {
		return fmt.Errorf("%.200s is not quota.[users.USER.][clients.ID.] and then producer_byte_rate, consumer_byte_rate or request_percentage", name)
	}
	user, clientID, set := match[1], match[2], quotaRates[match[3]]
	rate, err := except("unlimited", math.Inf(1), positive)(s.given[name])
	if err != nil {
		return s.blame(name, err)
	}
	i := slices.IndexFunc(s.quotas, func(q handlers.Quota) bool { return q.User == user && q.ClientID == clientID })
	if i < 0 {
		i = len(s.quotas)
		s.quotas = append(s.quotas, handlers.Quota{User: user, ClientID: clientID})
	}
	set(&s.quotas[i], rate)
	return nil
}

func positive(text string) (float64, error) {
	if rate, err := strconv.ParseFloat(text, 64); err == nil && rate > 0 {
		return rate, nil
	}
	return 0, errors.New("must be a number above 0")
}
