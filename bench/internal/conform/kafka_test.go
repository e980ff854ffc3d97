//go:build kafka

package conform

import (
	"cmp"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/sluice/sluice/bench/internal/brokers"
	"github.com/sluice/sluice/internal/reference"
)

// TestKafkaGivesTheExpectedAnswers is what makes those answers right.
func TestKafkaGivesTheExpectedAnswers(t *testing.T) {
	t.Setenv("HEAP", "512m")
	strict := everything
	strict.Strict = true
	report := runOnCluster(t, brokers.Kafka, strict,
		"listener.security.protocol.map=PLAINTEXT:SASL_PLAINTEXT,CONTROLLER:PLAINTEXT",
		"inter.broker.listener.name=PLAINTEXT", "sasl.mechanism.inter.broker.protocol=PLAIN",
		`listener.name.plaintext.plain.sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required username="alice" password="secret" user_alice="secret";`)

	for _, r := range report.With(Skipped) {
		assert.Equal(t, noCase, r.Why, r.Name)
	}
	// Kafka's versions are the broker's, unless others follow in parentheses.
	table := reference.Read(t, "compatibility.md", "## APIs")
	listed := regexp.MustCompile(`(\w+) ([\d-]+)(?: \(([\d-]+)\))?`).FindAllStringSubmatch(table, -1)
	assert.NotEmpty(t, listed)
	for _, api := range listed {
		assert.Equal(t, cmp.Or(api[3], api[2]), report.ranges()[api[1]], "mend widerInKafka for %s", api[1])
	}
}
