//go:build kafka

package main

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// TestKafkaNeedsTheSameRights is what makes the table of rights correct.
func TestKafkaNeedsTheSameRights(t *testing.T) {
	t.Setenv("HEAP", "384m")
	jaas := `org.apache.kafka.common.security.plain.PlainLoginModule required username="admin" password="secret"`
	for _, user := range rightsUsers() {
		jaas += fmt.Sprintf(` user_%s="secret"`, user)
	}
	port := freePorts(t, 0, 1)
	runScript(t, port, "starting Kafka", kafkaScript, "start", t.TempDir(), withAuthorizer,
		"super.users=User:admin;User:ANONYMOUS", // which is how its broker reaches its controller
		"listener.security.protocol.map=PLAINTEXT:SASL_PLAINTEXT,CONTROLLER:PLAINTEXT",
		"inter.broker.listener.name=PLAINTEXT",
		"sasl.enabled.mechanisms=PLAIN", "sasl.mechanism.inter.broker.protocol=PLAIN",
		"listener.name.plaintext.plain.sasl.jaas.config="+jaas+";",
		"offsets.topic.num.partitions=1", "transaction.state.log.num.partitions=1")
	kafka := newGuarded(t, fmt.Sprint("127.0.0.1:", port))
	kafka.until("Kafka to start", func() bool {
		conn, err := kafka.dial("admin")
		if err == nil {
			conn.Close()
		}
		return err == nil
	})
	kafka.furnish()
	t.Log("Sluice does not serve", kafka.checkTable())
	kafka.checkScenarios()
}

func TestKafkaToolAdministersACLs(t *testing.T) {
	broker := startGuarded(t)
	config := writeFile(t, "security.protocol=SASL_PLAINTEXT", "sasl.mechanism=PLAIN",
		`sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required username="admin" password="secret";`)
	acls := func(args ...string) string {
		return kafkaTool(t, "", append([]string{"acls", "--bootstrap-server", broker.data, "--command-config",
			config}, args...)...)
	}
	producer := []string{"--allow-principal", "User:alice", "--producer", "--topic", "ord", "--resource-pattern-type",
		"prefixed"}

	acls(append(producer, "--add")...)
	server := newGuarded(t, broker.data)
	server.createTopic(knownTopic)
	mayDescribe := func() bool {
		return codesIn(server.ask("alice", server.sample(kmsg.Metadata, 9, knownTopic, ""))) == ""
	}
	assert.True(t, mayDescribe())
	assert.Contains(t, acls("--list", "--topic", knownTopic, "--resource-pattern-type", "match"),
		"(principal=User:alice, host=*, operation=WRITE, permissionType=ALLOW)")
	acls(append(producer, "--remove", "--force")...)
	assert.False(t, mayDescribe())
}
