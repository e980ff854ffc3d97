package differ

import (
	"encoding/binary"
	"reflect"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/bench/internal/records"
)

// kind is a sort of value that each server picks for itself.
type kind string

const (
	nodeID     kind = "node"
	producerID kind = "producer"
)

var kinds = map[string]kind{
	"TopicID": "topic", "ProducerID": producerID, "ProducerIDFilters": producerID, "MemberID": "member",
	"SessionID": "session", "ClusterID": "cluster", "Dir": "directory", "Port": "port", "Host": "host",
	"NodeID": nodeID, "Leader": nodeID, "LeaderID": nodeID, "ControllerID": nodeID, "ReplicaID": nodeID,
	"Replicas": nodeID, "ISR": nodeID, "OfflineReplicas": nodeID, "AddingReplicas": nodeID,
	"RemovingReplicas": nodeID, "PreferredReadReplica": nodeID,
}

func kindOf(field string, v reflect.Value) kind {
	if field == "LeaderID" && v.Kind() == reflect.String {
		return kinds["MemberID"]
	}
	return kinds[field]
}

type id struct {
	kind  kind
	value any
}

// ids matches each of Kafka's ids with one of the other server's, for good, when they first stand in the same place.
type ids pair[map[id]any] // from each side's to the other's

func newIDs(nodes pair[[]int32]) ids {
	m := ids{{}, {}}
	for i := range min(len(nodes[0]), len(nodes[1])) {
		m.bind(nodeID, nodes[0][i], nodes[1][i])
	}
	return m
}

func (m ids) bind(k kind, a, b any) { m[0][id{k, a}], m[1][id{k, b}] = b, a }

func (m ids) match(k kind, a, b reflect.Value) bool {
	if known, ok := m[0][id{k, a.Interface()}]; ok {
		return known == b.Interface()
	}
	if k == nodeID || meansNone(a) || meansNone(b) {
		return a.Equal(b)
	}
	if _, taken := m[1][id{k, b.Interface()}]; taken {
		return false
	}
	m.bind(k, a.Interface(), b.Interface())
	return true
}

func meansNone(v reflect.Value) bool { return v.IsZero() || v.CanInt() && v.Int() < 0 }

// inKafkasTerms returns an id of either side as Kafka has it, or nothing if it has no match yet.
func (m ids) inKafkasTerms(side int, k kind, v reflect.Value) reflect.Value {
	other, ok := m[side][id{k, v.Interface()}]
	switch {
	case !ok:
		return reflect.Value{}
	case side == 0:
		return v
	}
	return reflect.ValueOf(other)
}

// translate returns req with the other server's ids. Ids that were made up stay.
func (m ids) translate(req kmsg.Request) kmsg.Request {
	translated := onTheWire(req)
	visit(reflect.ValueOf(translated), "", func(name string, v reflect.Value) {
		if name == "Records" {
			m.translateBatch(v.Bytes())
		} else if k := kindOf(name, v); k != "" {
			if other, ok := m[0][id{k, v.Interface()}]; ok {
				v.Set(reflect.ValueOf(other))
			}
		}
	})
	return translated
}

func (m ids) translateBatch(data []byte) {
	const producerIDAt = 43
	batch, _, _ := records.Cut(data) // one that is broken on purpose is refused whoever wrote it
	if batch == nil {
		return
	}
	if other, ok := m[0][id{producerID, int64(binary.BigEndian.Uint64(batch[producerIDAt:]))}]; ok {
		binary.BigEndian.PutUint64(batch[producerIDAt:], uint64(other.(int64)))
		batch.Seal()
	}
}
