package transactions_test

import (
	"context"
	"fmt"
	"log"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers/journal"
	"github.com/sluice/sluice/handlers/logs/recordapi"
	"github.com/sluice/sluice/handlers/transactions"
)

// printer is a cluster that prints each marker. A real one has the partitions' leaders append it.
type printer struct{ lastID atomic.Int64 }

func (*printer) Partitions(string) int          { return 1 }
func (p *printer) NewProducerID() (int64, bool) { return p.lastID.Add(1), true }

func (*printer) WriteMarkers(_ context.Context, m recordapi.Marker, partitions []recordapi.TopicPartition) []int16 {
	fmt.Println("marker for", partitions, "commits:", m.Commit)
	return make([]int16, len(partitions))
}

// forgetful is a journal that keeps nothing. A real one appends to a replicated log.
type forgetful struct{}

func (j forgetful) Open(context.Context, func(journal.Record) error, func()) (journal.Receipt, error) {
	return j.Append(nil)
}

func (forgetful) Append([]journal.Record) (journal.Receipt, error) {
	return func() (safe bool, _ error) { return true, nil }, nil
}

// A producer restarts in the middle of a transaction, and the coordinator aborts what it left open.
func Example() {
	coordinator, err := transactions.New(transactions.Options{Cluster: new(printer)})
	if err != nil {
		log.Fatal(err)
	}
	defer coordinator.Close()
	if err := <-coordinator.Lead(0, 1, 0, forgetful{}); err != nil {
		log.Panic(err)
	}

	ctx := context.Background()
	start := &kmsg.InitProducerIDRequest{TransactionalID: new("billing"), TransactionTimeoutMillis: 60_000}
	var producer kmsg.InitProducerIDResponse
	coordinator.InitTransactional(ctx, start, &producer)
	coordinator.Verify(ctx, recordapi.Verification{ // as a partition's leader does at the first write
		TransactionalID: "billing", ProducerID: producer.ProducerID, ProducerEpoch: producer.ProducerEpoch,
		Partitions: []recordapi.TopicPartition{{Topic: "orders"}}, Add: true,
	})
	unfinished, _ := coordinator.Unfinished()
	fmt.Println("unfinished:", unfinished)

	coordinator.InitTransactional(ctx, start, &producer)
	// Output:
	// unfinished: 1
	// marker for [{orders 0}] commits: false
}
