package txnstore

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	rules "github.com/sluice/sluice/handlers/logs/recordapi"
	"github.com/sluice/sluice/reactor/client"
)

// Every broker that has transactions serves these versions, and answers their entries in order.
const addPartitionsVersion, writeMarkersVersion = 5, 2

// A marking is a marker and the partitions of one broker that are to have it.
type marking struct {
	rules.Marker
	partitions []rules.TopicPartition
}

func sendVerifications(ctx context.Context, conn *client.Conn, batch []rules.Verification) (codes []int16, _ error) {
	req := &kmsg.AddPartitionsToTxnRequest{Version: addPartitionsVersion}
	for _, v := range batch {
		req.Transactions = append(req.Transactions, kmsg.AddPartitionsToTxnRequestTransaction{
			TransactionalID: v.TransactionalID, ProducerID: v.ProducerID, ProducerEpoch: v.ProducerEpoch,
			VerifyOnly: !v.Add, Topics: byTopic[kmsg.AddPartitionsToTxnRequestTransactionTopic](v.Partitions),
			UnknownTags: rules.SerialTags(v.Ended),
		})
	}
	resp, err := req.RequestWith(ctx, conn)
	if err != nil {
		return nil, err
	}
	for _, transaction := range resp.Transactions {
		for _, t := range transaction.Topics {
			for _, p := range t.Partitions {
				codes = append(codes, p.ErrorCode)
			}
		}
	}
	return codes, kerr.ErrorForCode(resp.ErrorCode)
}

func sendMarkers(ctx context.Context, conn *client.Conn, batch []marking) (codes []int16, _ error) {
	req := &kmsg.WriteTxnMarkersRequest{Version: writeMarkersVersion}
	for _, m := range batch {
		req.Markers = append(req.Markers, kmsg.WriteTxnMarkersRequestMarker{
			ProducerID: m.ProducerID, ProducerEpoch: m.ProducerEpoch, Committed: m.Commit,
			CoordinatorEpoch: m.CoordinatorEpoch, TransactionVersion: m.TransactionVersion,
			Topics:      byTopic[kmsg.WriteTxnMarkersRequestMarkerTopic](m.partitions),
			UnknownTags: rules.SerialTags(m.Serial),
		})
	}
	resp, err := req.RequestWith(ctx, conn)
	if err != nil {
		return nil, err
	}
	for _, marker := range resp.Markers {
		for _, t := range marker.Topics {
			for _, p := range t.Partitions {
				codes = append(codes, p.ErrorCode)
			}
		}
	}
	return codes, nil
}

type topicEntry = struct {
	Topic       string
	Partitions  []int32
	UnknownTags kmsg.Tags
}

// byTopic keeps the partitions' order.
func byTopic[T ~topicEntry](partitions []rules.TopicPartition) (topics []T) {
	var entry topicEntry
	for i, p := range partitions {
		entry.Topic, entry.Partitions = p.Topic, append(entry.Partitions, p.Partition)
		if i == len(partitions)-1 || partitions[i+1].Topic != p.Topic {
			topics, entry = append(topics, T(entry)), topicEntry{}
		}
	}
	return topics
}
