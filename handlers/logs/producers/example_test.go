package producers_test

import (
	"fmt"
	"log"

	"github.com/sluice/sluice/handlers/logs/producers"
	"github.com/sluice/sluice/protocol/records"
)

// A log checks each batch before it appends it, and notes each one that it holds.
func ExampleState() {
	var state producers.State
	var end int64
	for _, sequence := range []int32{0, 1, 1, 5} {
		batch, err := records.Build(records.None, records.Record{Value: []byte("hello")})
		if err != nil {
			log.Fatal(err)
		}
		batch.SetProducer(7, 0, sequence)

		original, repeated, err := state.Check(batch, true, nil)
		switch {
		case err != nil:
			fmt.Println("refused sequence", sequence)
		case repeated:
			fmt.Println("already at offset", original)
		default:
			batch.Assign(end, 0)
			state.Add(batch, end)
			end = batch.LastOffset() + 1
			fmt.Println("appended at offset", batch.BaseOffset())
		}
	}
	// Output:
	// appended at offset 0
	// appended at offset 1
	// already at offset 1
	// refused sequence 5
}
