package brokertest_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/planes/brokertest"
)

// The second write is refused, and the broker then holds the other two.
func Example() {
	t := new(exampleTest) // a test has its own *testing.T
	defer t.end()

	broker := brokertest.Start(t)
	broker.CreateTopic("orders", 1)
	broker.Fail(kmsg.Produce, 2, kerr.InvalidRecord)

	client, err := kgo.NewClient(kgo.SeedBrokers(broker.Bootstrap()), kgo.DefaultProduceTopic("orders"))
	if err != nil {
		t.Fatalf("making a client: %v", err)
	}
	defer client.Close()
	for _, value := range []string{"one", "two", "three"} {
		err := client.ProduceSync(context.Background(), kgo.StringRecord(value)).FirstErr()
		fmt.Println(value, "refused:", errors.Is(err, kerr.InvalidRecord))
	}
	fmt.Println(broker.Values("orders"))
	// Output:
	// one refused: false
	// two refused: true
	// three refused: false
	// [one three]
}
