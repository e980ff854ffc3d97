package recordapi

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/handlers/logs/topicapi"
)

// alterLogDirs moves nothing, since a broker has one directory. It agrees that a replica is there,
// which the reassignment tool asks when it runs the rollback file that it printed.
func (s *server) alterLogDirs(
	_ context.Context, _ *handlers.Call, req *kmsg.AlterReplicaLogDirsRequest, resp *kmsg.AlterReplicaLogDirsResponse,
) error {
	volume, _ := s.replicas.Volume() // only its path matters
	entries, places := 0, map[string]int{}
	for _, dir := range req.Dirs {
		for _, t := range dir.Topics {
			entries += max(len(t.Partitions), 1)
			if err := topicapi.CheckEntries(entries); err != nil {
				return err
			}
			if _, listed := places[t.Topic]; !listed {
				places[t.Topic] = len(resp.Topics)
				resp.Topics = append(resp.Topics, kmsg.AlterReplicaLogDirsResponseTopic{Topic: t.Topic})
			}
			answer := &resp.Topics[places[t.Topic]]
			for _, index := range t.Partitions {
				p := kmsg.AlterReplicaLogDirsResponseTopicPartition{Partition: index, ErrorCode: kerr.LogDirNotFound.Code}
				if dir.Dir == volume.Path {
					p.ErrorCode = s.replicaCode(t.Topic, index)
				}
				answer.Partitions = append(answer.Partitions, p)
			}
		}
	}
	return nil
}

func (s *server) replicaCode(topic string, index int32) int16 {
	switch _, err := s.replicas.Topic(topic).Partition(index); {
	case err == nil:
		return 0
	case errors.Is(err, kerr.UnknownTopicOrPartition):
		return kerr.UnknownTopicOrPartition.Code
	case errors.Is(err, kerr.KafkaStorageError):
		return kerr.KafkaStorageError.Code
	}
	return kerr.ReplicaNotAvailable.Code // on which the tool waits for the reassignment to bring it
}
