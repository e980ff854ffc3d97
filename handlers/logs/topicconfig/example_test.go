package topicconfig_test

import (
	"fmt"
	"log"

	"github.com/sluice/sluice/handlers/logs/topicconfig"
)

// A topic's own settings come first, then the server's defaults, and then Kafka's.
func ExampleParse() {
	defaults := topicconfig.Defaults{"retention.ms": "60000", "cleanup.policy": "delete"}
	config, err := topicconfig.Parse(map[string]string{"cleanup.policy": "compact"}, defaults)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(config.Compact, config.RetentionMillis, config.MinISR)
	// Output: true 60000 1
}
