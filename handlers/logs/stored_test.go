package logs_test

import (
	"bytes"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/handlers/acl"
	"github.com/sluice/sluice/handlers/logs"
	"github.com/sluice/sluice/internal/batchtest"
	"github.com/sluice/sluice/planes/planestest"
	"github.com/sluice/sluice/protocol/records"
)

// partitionLog is the log of the partition in storeWith's topic.
var partitionLog = strings.Repeat("0", 32) + "-0"

var withACLs = logs.Options{ACLs: &acl.Policy{SuperUsers: []string{"User:ANONYMOUS"}}}

// storeWith returns a store with one empty topic, and then one more chunk in a log.
func storeWith(t *testing.T, log string, data []byte) logs.Store {
	catalog := setting(t, "cluster", `{"format": 1}`, "topic/orders", `{"name": "orders", "replicas": [[0]]}`)
	last := logs.Chunk{Log: log, Data: bytes.Clone(data)}
	if log == "catalog" {
		last.Offset = catalog.LastOffset() + 1
	}
	last.End = last.Offset + 1
	for b := range records.Batches(last.Data) {
		b.Assign(last.Offset, 0)
		last.End = max(last.End, b.LastOffset()+1)
	}
	store := new(logs.Memory)
	require.NoError(t, store.Append(t.Context(), 0, []logs.Chunk{
		{Log: "catalog", End: catalog.LastOffset() + 1, Data: catalog}, last,
	}))
	return store
}

func setting(t testing.TB, keysAndValues ...string) records.Batch {
	var all []records.Record
	for pair := range slices.Chunk(keysAndValues, 2) {
		all = append(all, records.Record{Key: []byte(pair[0]), Value: []byte(pair[1])})
	}
	batch, err := records.Build(records.None, all...)
	require.NoError(t, err)
	return batch
}

// use opens a store, and unless that is refused, asks for a little of everything. Any answer will do.
func use(t *testing.T, store logs.Store) {
	kafka, err := logs.Open(t.Context(), store, withACLs)
	if err != nil {
		return
	}
	s := server{planestest.Start(t, handlers.NewMux(kafka.Routes()...)), t, kafka}
	ask[*kmsg.MetadataResponse](s, &kmsg.MetadataRequest{Version: 12})
	ask[*kmsg.ProduceResponse](s, produceRequest(0, batchtest.Sequenced(t, 7, 0, 0, "a"), patience))
	fetch := fetchRequest(0)
	fetch.IsolationLevel = 1
	ask[*kmsg.FetchResponse](s, fetch)
	require.NoError(t, kafka.Close(t.Context()))
}

func FuzzStoredRecord(f *testing.F) {
	checkpoint := "checkpoint/" + partitionLog
	for _, seed := range [][2]string{
		{"cluster", `{"format": 2}`},
		{"topic/orders", `{"name": "orders", "replicas": [[0], [0]], "epochs": {"0": [0]}}`},
		{"topic/orders", `{"name": "orders", "replicas": []}`},
		{"topic/orders", `{"name": "orders", "replicas": [[]]}`},
		{"topic/twin", `{"name": "twin", "replicas": [[0], [0]]}`},
		{checkpoint, `{"start": 1, "end": 1, "producers": {"7": {"batches": [{"offset": 0}]}}}`},
		{checkpoint, `{"end": 2, "spans": [{"end": 2, "bytes": 70}], "open": [{"producer": 7, "first": 1}]}`},
		{checkpoint, `{"start": -1, "end": 2}`},
		{"group/readers", `{"consumer.session.timeout.ms": "x"}`},
		{"account/alice", `{}`},
	} {
		f.Add(false, seed[0], seed[1])
	}
	f.Add(true, `{}`, `{}`)
	f.Fuzz(func(t *testing.T, isACL bool, key, value string) {
		log := "catalog"
		if isACL {
			log = "acls"
		}
		use(t, storeWith(t, log, setting(t, key, value)))
	})
}

func FuzzStoredChunk(f *testing.F) {
	for _, inCatalog := range []bool{false, true} {
		f.Add(inCatalog, []byte(setting(f, "key", "value")))
		f.Add(inCatalog, []byte(batchtest.InTransaction(f, 7, 0, 0, "a", "b")))
		f.Add(inCatalog, []byte(records.Marker{ProducerID: 7}.Batch(0)))
		f.Add(inCatalog, []byte("not a batch"))
	}
	f.Fuzz(func(t *testing.T, inCatalog bool, data []byte) {
		log := partitionLog
		if inCatalog {
			log = "catalog"
		}
		use(t, storeWith(t, log, data))
	})
}

func TestTheStoreThatIsFuzzedOpens(t *testing.T) {
	s := serve(t, storeWith(t, partitionLog, plain(t, "a")), withACLs)
	require.EqualValues(t, 1, s.mustProduce(plain(t, "b")))
}
