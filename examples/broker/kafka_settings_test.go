//go:build kafka

package main

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers/logs/topicconfig"
	"github.com/sluice/sluice/planes/planestest"
	"github.com/sluice/sluice/protocol/records"
)

// changedByOne are the settings that only one of the two changes through its API: the last Kafka, and the others Sluice.
var changedByOne = []string{"advertised.listeners", "connections.max.reauth.ms", "sasl.mechanism.inter.broker.protocol"}

func TestKafkaDescribesAndChecksSettingsAlike(t *testing.T) {
	static := []string{"log.retention.hours=5", "log.segment.bytes=2000000", "log.preallocate=true"}
	kafka, sluice := startKafka(t, static...), startWith(t, static...).data
	for _, addr := range []string{kafka, sluice} {
		_, err := kadm.NewClient(connect(t, addr)).CreateTopic(patience(t), 1, 1, map[string]*string{
			"segment.ms": new(" +60000"), "min.cleanable.dirty.ratio": new(".25f"), "cleanup.policy": new("compact , delete"),
			"max.decompressed.message.bytes": new("50"), "compression.type": new("uncompressed"),
		}, "t")
		require.NoError(t, err)
		require.NoError(t, alterBroker(t, addr, "", "log.roll.ms=7", "message.max.bytes=900", "min.insync.replicas=1"))
		require.NoError(t, alterBroker(t, addr, "1", "message.max.bytes=800", "log.retention.ms=9000000"))
	}

	t.Run("topics and the cluster", func(t *testing.T) {
		require.EventuallyWithT(t, func(c *assert.CollectT) { // Kafka applies a change after it has answered
			assert.Equal(c, rendered(t, kafka, kmsg.ConfigResourceTypeTopic, "t"), rendered(t, sluice, kmsg.ConfigResourceTypeTopic, "t"))
			assert.Equal(c, rendered(t, kafka, kmsg.ConfigResourceTypeBroker, ""), rendered(t, sluice, kmsg.ConfigResourceTypeBroker, ""))
		}, 20*time.Second, 100*time.Millisecond)
	})

	t.Run("a broker", func(t *testing.T) {
		theirs := map[string]kmsg.DescribeConfigsResponseResourceConfig{}
		for _, config := range describeConfigs(t, kafka, kmsg.ConfigResourceTypeBroker, "1") {
			theirs[config.Name] = config
		}
		for _, ours := range describeConfigs(t, sluice, kmsg.ConfigResourceTypeBroker, "1") {
			their, shared := theirs[ours.Name]
			if !shared {
				continue
			}
			assert.Equal(t, their.ConfigType.String(), ours.ConfigType.String(), ours.Name)
			assert.Equal(t, slices.Contains(changedByOne, ours.Name), their.ReadOnly != ours.ReadOnly, ours.Name)
		}
		for _, d := range topicconfig.Definitions() {
			if d.BrokerName != "" {
				ours := describeConfigs(t, sluice, kmsg.ConfigResourceTypeBroker, "1", d.BrokerName)[0]
				assert.Equal(t, render(theirs[d.BrokerName]), render(ours))
			}
		}
	})

	t.Run("values", func(t *testing.T) {
		values := strings.Split(`|0|1|-1|-2|-3|4|9|10|17|18|22|23|-131072|-131073|1048576|2147483639|2147483640|2147483648|`+
			`9223372036854775807|9223372036854775808| +07 |0x10|1_0|1e0|0.5D|False|TRUE|yes|gzip|GZIP|compact|LogAppendTime|*|0:1`, "|")
		for _, d := range topicconfig.Definitions() {
			assert.Equal(t, verdicts(t, kafka, d.Name, values), verdicts(t, sluice, d.Name, values), d.Name)
		}
	})

	t.Run("records", func(t *testing.T) {
		for _, codec := range []records.Codec{records.None, records.Gzip} {
			for _, shape := range [][2]int{{1, 43}, {1, 44}, {30, 40}} {
				assert.Equal(t, produced(t, kafka, codec, shape[0], shape[1]), produced(t, sluice, codec, shape[0], shape[1]), "%v %v", codec, shape)
			}
		}
	})
}

func rendered(t *testing.T, addr string, kind kmsg.ConfigResourceType, resource string) (lines []string) {
	for _, config := range describeConfigs(t, addr, kind, resource) {
		lines = append(lines, render(config))
	}
	slices.Sort(lines)
	return lines
}

func render(c kmsg.DescribeConfigsResponseResourceConfig) string {
	shown := func(value *string) string {
		if value == nil {
			return "null"
		}
		return *value
	}
	line := fmt.Sprint(c.Name, "=", shown(c.Value), " ", c.ConfigType, " ", c.Source, " ", c.ReadOnly, " ", c.IsSensitive)
	for _, s := range c.ConfigSynonyms {
		line += fmt.Sprint(", ", s.Name, "=", shown(s.Value), " ", s.Source)
	}
	return line
}

// verdicts returns the error code for a new topic with each of the values.
func verdicts(t *testing.T, addr, name string, values []string) map[string]int16 {
	req := &kmsg.CreateTopicsRequest{Version: 4, TimeoutMillis: 20_000, ValidateOnly: true}
	valueOf := map[string]string{}
	for i, value := range values {
		topic := fmt.Sprint("trial", i)
		valueOf[topic] = value
		req.Topics = append(req.Topics, kmsg.CreateTopicsRequestTopic{
			Topic: topic, NumPartitions: 1, ReplicationFactor: 1,
			Configs: []kmsg.CreateTopicsRequestTopicConfig{{Name: name, Value: &value}},
		})
	}
	resp, err := req.RequestWith(t.Context(), planestest.NewClient(dial(t, addr)))
	require.NoError(t, err)
	require.Len(t, resp.Topics, len(values))
	codes := map[string]int16{}
	for _, answer := range resp.Topics {
		codes[valueOf[answer.Topic]] = answer.ErrorCode
	}
	return codes
}

// produced returns the outcome of writing a batch of count records, each with a value of size bytes.
func produced(t *testing.T, addr string, codec records.Codec, count, size int) error {
	record := records.Record{Key: []byte("k"), Value: make([]byte, size), Timestamp: time.Now().UnixMilli()}
	batch, err := records.Build(codec, slices.Repeat([]records.Record{record}, count)...)
	require.NoError(t, err)
	resp, err := (&kmsg.ProduceRequest{Version: 9, Acks: 1, TimeoutMillis: 20_000, Topics: []kmsg.ProduceRequestTopic{
		{Topic: "t", Partitions: []kmsg.ProduceRequestTopicPartition{{Records: batch}}},
	}}).RequestWith(t.Context(), planestest.NewClient(dial(t, addr)))
	require.NoError(t, err)
	return kerr.ErrorForCode(resp.Topics[0].Partitions[0].ErrorCode)
}
