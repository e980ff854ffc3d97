package records_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"log"

	"github.com/sluice/sluice/protocol/records"
)

// batchOf stands in for a partition's bytes in a Produce request.
func batchOf(values ...string) []byte {
	var all []records.Record
	for _, value := range values {
		all = append(all, records.Record{Value: []byte(value)})
	}
	batch, err := records.Build(records.LZ4, all...)
	if err != nil {
		log.Fatal(err)
	}
	return batch
}

// A log is batches end to end, each given its offsets as it is appended.
func Example() {
	var stored []byte
	var next int64
	for _, raw := range [][]byte{batchOf("a", "b"), batchOf("c")} {
		batch, err := records.Validate(raw, records.Rules{MaxBytes: 1 << 20})
		if err != nil {
			log.Fatal(err)
		}
		batch.Assign(next, 0)
		stored, next = append(stored, batch...), batch.LastOffset()+1
	}

	for batch := range records.Batches(stored) {
		for r, err := range batch.Records() {
			if err != nil {
				log.Fatal(err)
			}
			fmt.Println(r.Offset, string(r.Value))
		}
	}
	// Output:
	// 0 a
	// 1 b
	// 2 c
}

func ExampleValidate() {
	rules := records.Rules{Check: func(r records.Record) error {
		if !json.Valid(r.Value) {
			return errors.New("the value is not JSON")
		}
		return nil
	}}
	_, err := records.Validate(batchOf(`{"id": 1}`, `{"id": `, `[]`, `oops`), rules)
	if refusal, ok := errors.AsType[*records.Error](err); ok {
		fmt.Println(refusal.Code.Message, refusal.Faults) // refusal.Fill puts these in a Produce reply
	}
	// Output: INVALID_RECORD [{1 the value is not JSON} {3 the value is not JSON}]
}

func ExampleBuild() {
	order := records.Record{Timestamp: 1_700_000_000_000, Key: []byte("order-1"), Value: []byte("paid")}
	order.Headers = order.Headers.With("source", []byte("shop"))
	tombstone := records.Record{Timestamp: 1_700_000_000_005, Key: []byte("order-0")}

	batch, err := records.Build(records.Zstd, order, tombstone)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(batch.Count(), batch.Codec(), batch.MaxTimestamp())
	// Output: 2 zstd 1700000000005
}

func ExampleBatch_Rewrite() {
	batch, err := records.Parse(batchOf("4111 1111 1111 1111", ""))
	if err != nil {
		log.Fatal(err)
	}
	masked, err := batch.Rewrite(nil, nil, func(r *records.Record) error {
		if len(r.Value) > 4 {
			r.Value = append([]byte("**** "), r.Value[len(r.Value)-4:]...)
		}
		return nil
	})
	if err != nil {
		log.Fatal(err)
	}
	for r, err := range records.Batch(masked).Records() {
		fmt.Printf("%q %v\n", r.Value, err)
	}
	// Output:
	// "**** 1111" <nil>
	// "" <nil>
}

func ExampleBatch_Filter() {
	kept, err := records.Batch(batchOf("old", "new", "old")).Filter(func(r records.Record) bool {
		return string(r.Value) == "new"
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(kept.Count(), "of offsets", kept.BaseOffset(), "to", kept.LastOffset())
	// Output: 1 of offsets 0 to 2
}
