package topicapi_test

import (
	"context"
	"fmt"
	"log"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers/logs/topicapi"
)

// A fixed cluster has one node and one topic. It has only the methods that Metadata needs to look a topic up.
type fixed struct {
	topicapi.Cluster
	topicapi.View
}

func (f fixed) Current() topicapi.View { return f }

func (fixed) ClusterID() string { return "example" }

func (fixed) Nodes(bool) ([]topicapi.Node, int32, error) {
	return []topicapi.Node{{NodeID: 0, Host: "localhost", Port: 9092}}, 0, nil
}

func (fixed) Topic(name string) (topicapi.Topic, bool) {
	return topicapi.Topic{Name: name, Partitions: 1, ReplicationFactor: 1}, name == "orders"
}

func (fixed) Partitions(topicapi.Topic) []kmsg.MetadataResponseTopicPartition {
	return []kmsg.MetadataResponseTopicPartition{{Leader: 0, Replicas: []int32{0}, ISR: []int32{0}}}
}

// The cluster says what exists, and the server applies Kafka's rules. A handler would do this through handlers.Go.
func ExampleServer_Answer() {
	server := topicapi.Server{Cluster: fixed{}}
	req := &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{
		{Topic: new("orders")}, {Topic: new("missing")}, {Topic: new("not/valid")},
	}}
	var resp kmsg.MetadataResponse
	if err := server.Answer(context.Background(), req, &resp); err != nil {
		log.Fatal(err)
	}
	for _, t := range resp.Topics {
		if refusal := kerr.TypedErrorForCode(t.ErrorCode); refusal != nil {
			fmt.Println(*t.Topic, refusal.Message)
		} else {
			fmt.Println(*t.Topic, "is led by node", t.Partitions[0].Leader)
		}
	}
	// Output:
	// orders is led by node 0
	// missing UNKNOWN_TOPIC_OR_PARTITION
	// not/valid INVALID_TOPIC_EXCEPTION
}
