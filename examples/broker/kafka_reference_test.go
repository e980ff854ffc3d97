//go:build kafka

package main

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/internal/batchtest"
	"github.com/sluice/sluice/protocol/records"
	"github.com/sluice/sluice/reactor/client"
)

// TestKafkaGivesTheSameAnswers puts the same questions to one node of Apache Kafka and one of ours.
func TestKafkaGivesTheSameAnswers(t *testing.T) {
	port := freePorts(t, 0, 1)
	runScript(t, port, "starting Kafka", kafkaScript, "start", t.TempDir())
	theirs, ours := interview(t, fmt.Sprint("127.0.0.1:", port)), interview(t, start(t, t.TempDir()).data)
	for question, answer := range theirs {
		assert.Equal(t, answer, ours[question], question)
	}
}

func interview(t *testing.T, addr string) map[string]string {
	ctx := patience(t)
	var conn *client.Conn
	require.Eventually(t, func() bool {
		conn, _ = client.Dialer{}.Dial(ctx, addr)
		return conn != nil
	}, time.Minute, 100*time.Millisecond)
	defer conn.Close()
	send := func(req kmsg.Request) kmsg.Response {
		resp, err := conn.Request(ctx, req)
		require.NoError(t, err)
		return resp
	}
	name := func(code int16) string { return fmt.Sprintf("%.32v", kerr.ErrorForCode(code)) }

	create := func(topic string, partitions int32, factor int16, replicas ...int32) string {
		wanted := kmsg.CreateTopicsRequestTopic{Topic: topic, NumPartitions: partitions, ReplicationFactor: factor}
		if replicas != nil {
			wanted.ReplicaAssignment = []kmsg.CreateTopicsRequestTopicReplicaAssignment{{Replicas: replicas}}
		}
		req := &kmsg.CreateTopicsRequest{Version: 7, TimeoutMillis: 30_000, Topics: []kmsg.CreateTopicsRequestTopic{wanted}}
		return name(send(req).(*kmsg.CreateTopicsResponse).Topics[0].ErrorCode)
	}
	grow := func(topic string, count int32) string {
		req := &kmsg.CreatePartitionsRequest{Version: 3, TimeoutMillis: 30_000, Topics: []kmsg.CreatePartitionsRequestTopic{{Topic: topic, Count: count}}}
		return name(send(req).(*kmsg.CreatePartitionsResponse).Topics[0].ErrorCode)
	}
	remove := func(topic string) string {
		req := &kmsg.DeleteTopicsRequest{Version: 5, TimeoutMillis: 30_000, TopicNames: []string{topic}}
		return name(send(req).(*kmsg.DeleteTopicsResponse).Topics[0].ErrorCode)
	}
	configure := func(topic, setting, value string) string {
		req := &kmsg.IncrementalAlterConfigsRequest{Version: 1, Resources: []kmsg.IncrementalAlterConfigsRequestResource{{
			ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: topic,
			Configs: []kmsg.IncrementalAlterConfigsRequestResourceConfig{{Name: setting, Value: &value}},
		}}}
		return name(send(req).(*kmsg.IncrementalAlterConfigsResponse).Resources[0].ErrorCode)
	}
	elect := func(kind int8, partition int32) string {
		req := &kmsg.ElectLeadersRequest{Version: 2, ElectionType: kind, TimeoutMillis: 30_000, Topics: []kmsg.ElectLeadersRequestTopic{{Topic: "t", Partitions: []int32{partition}}}}
		return name(send(req).(*kmsg.ElectLeadersResponse).Topics[0].Partitions[0].ErrorCode)
	}
	produce := func(acks, epoch int16, sequence int32) string {
		b := batchtest.New(t, records.None, batchtest.Records(time.Now().UnixMilli(), "value"))
		b.ProducerID, b.ProducerEpoch, b.FirstSequence = 7, epoch, sequence
		req := &kmsg.ProduceRequest{Version: 9, Acks: acks, TimeoutMillis: 30_000, Topics: []kmsg.ProduceRequestTopic{{
			Topic: "t", Partitions: []kmsg.ProduceRequestTopicPartition{{Records: batchtest.Encode(b)}},
		}}}
		p := send(req).(*kmsg.ProduceResponse).Topics[0].Partitions[0]
		if p.ErrorCode != 0 {
			return name(p.ErrorCode)
		}
		return fmt.Sprint("offset ", p.BaseOffset)
	}
	endOfEpoch := func(current, epoch int32) string {
		req := &kmsg.OffsetForLeaderEpochRequest{Version: 4, ReplicaID: -1, Topics: []kmsg.OffsetForLeaderEpochRequestTopic{{
			Topic: "t", Partitions: []kmsg.OffsetForLeaderEpochRequestTopicPartition{{CurrentLeaderEpoch: current, LeaderEpoch: epoch}},
		}}}
		p := send(req).(*kmsg.OffsetForLeaderEpochResponse).Topics[0].Partitions[0]
		return fmt.Sprint(name(p.ErrorCode), " ", p.LeaderEpoch, " ", p.EndOffset)
	}

	require.Equal(t, name(0), create("t", 2, 1))
	require.Eventually(t, func() bool { return produce(-1, 1, 0) == "offset 0" }, time.Minute, 100*time.Millisecond)
	return map[string]string{ // the calls are made in the order written
		"create it again":             create("t", 1, 1),
		"create with no partitions":   create("u", 0, 1),
		"create with no replicas":     create("u", 1, 0),
		"create with too many":        create("u", 1, 2),
		"create with a bad name":      create("a b", 1, 1),
		"assign a broker twice":       create("u", -1, -1, 1, 1),
		"assign an unknown broker":    create("u", -1, -1, 5),
		"assign and count":            create("u", 1, 1, 1),
		"grow to the same size":       grow("t", 2),
		"grow smaller":                grow("t", 1),
		"grow an unknown topic":       grow("u", 3),
		"grow":                        grow("t", 3),
		"set an unknown setting":      configure("t", "no.such.setting", "1"),
		"set a bad value":             configure("t", "min.insync.replicas", "0"),
		"set on an unknown topic":     configure("u", "min.insync.replicas", "1"),
		"elect the preferred leader":  elect(0, 0),
		"elect uncleanly":             elect(1, 0),
		"elect in no partition":       elect(0, 9),
		"produce a duplicate":         produce(-1, 1, 0),
		"produce the next":            produce(-1, 1, 1),
		"produce after a gap":         produce(-1, 1, 5),
		"produce from an older epoch": produce(-1, 0, 2),
		"start an epoch past 0":       produce(-1, 2, 2),
		"start an epoch":              produce(-1, 2, 0),
		"produce with acks=2":         produce(2, 2, 1),
		"end of the current epoch":    endOfEpoch(-1, 0),
		"end of a future epoch":       endOfEpoch(-1, 5),
		"ask from a future epoch":     endOfEpoch(5, 0),
		"delete an unknown topic":     remove("u"),
		"delete":                      remove("t"),
	}
}
