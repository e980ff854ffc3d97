package node

import (
	"maps"
	"math"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/sluice/sluice/examples/broker/internal/cluster/metadata"
	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/handlers/logs/userapi"
)

// nodeClientPrefix and its id make a node's client id.
const nodeClientPrefix = "sluice-node-"

// storedQuotas puts the metadata's quotas in force on the data plane.
type storedQuotas struct {
	live    handlers.LiveQuotas
	sparing atomic.Bool // the brokers' client ids are exempt, so their use needs a proof

	mu         sync.Mutex
	accounts   *userapi.Accounts // those that stored came from
	stored     []handlers.Quota
	brokers    []int32  // none unless something is stored
	principals []string // under which they connect
}

// follow is given each image, before the change that made it is acknowledged.
func (q *storedQuotas) follow(image *metadata.Image) {
	q.mu.Lock()
	defer q.mu.Unlock()
	changed := q.accounts != image.Accounts()
	if changed {
		q.accounts, q.stored = image.Accounts(), image.Accounts().Quotas()
	}
	var brokers []int32
	if q.stored != nil {
		for _, b := range image.Brokers() {
			brokers = append(brokers, b.ID)
		}
	}
	if changed || !slices.Equal(brokers, q.brokers) {
		q.brokers = brokers
		q.sparing.Store(brokers != nil)
		q.enforce()
	}
}

// spare is given the link between brokers whenever the settings change.
func (q *storedQuotas) spare(replication link) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.principals = []string{anonymous}
	if replication.authenticates {
		q.principals = replication.principals
	}
	q.enforce()
}

// enforce lifts every rate for the brokers' own connections, or one low quota would stop replication.
func (q *storedQuotas) enforce() {
	unlimited := math.Inf(1)
	spared := map[[2]string]handlers.Quota{}
	for _, user := range q.principals {
		for _, id := range q.brokers {
			clientID := nodeClientPrefix + strconv.Itoa(int(id))
			spared[[2]string{user, clientID}] = handlers.Quota{
				User: user, ClientID: clientID, BytesIn: unlimited, BytesOut: unlimited, RequestTime: unlimited,
			}
		}
	}
	quotas := slices.DeleteFunc(slices.Clone(q.stored), func(stored handlers.Quota) bool {
		_, isBroker := spared[[2]string{stored.User, stored.ClientID}]
		return isBroker
	})
	_ = q.live.Set(slices.AppendSeq(quotas, maps.Values(spared))) // none is repeated, and the metadata has checked them
}
