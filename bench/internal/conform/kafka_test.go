//go:build kafka

package conform

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/sluice/sluice/bench/internal/brokers"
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
	for api, versions := range documented(t, "APIs", 2) {
		assert.Equal(t, versions, report.ranges()[api], "Kafka's versions of %s in docs/reference/compatibility.md", api)
	}
}
