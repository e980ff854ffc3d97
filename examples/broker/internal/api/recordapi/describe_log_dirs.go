package recordapi

import (
	"context"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/examples/broker/internal/balance/loadtag"
	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/handlers/logs/topicapi"
)

// describeLogDirs gives the size and traffic of this broker's replicas, followers included. As in
// Kafka, a partition that it does not hold is left out, and a null list of topics asks for all.
func (s *server) describeLogDirs(_ context.Context, _ *handlers.Call, req *kmsg.DescribeLogDirsRequest, resp *kmsg.DescribeLogDirsResponse) error {
	entries := 0
	for _, t := range req.Topics {
		entries += max(len(t.Partitions), 1)
	}
	if err := topicapi.CheckEntries(entries); err != nil {
		return err
	}
	asked := map[string][]int32{}
	if req.Topics == nil {
		asked = s.replicas.Hosted()
	}
	for _, t := range req.Topics {
		asked[t.Topic] = append(asked[t.Topic], t.Partitions...)
	}
	dir := kmsg.NewDescribeLogDirsResponseDir()
	volume, err := s.replicas.Volume()
	dir.Dir = volume.Path
	if err != nil {
		dir.ErrorCode = s.explain(err).Code.Code
	} else {
		dir.TotalBytes, dir.UsableBytes = volume.TotalBytes, volume.UsableBytes
	}
	for _, name := range slices.Sorted(maps.Keys(asked)) {
		if partitions := s.describeReplicas(name, asked[name]); len(partitions) > 0 {
			dir.Topics = append(dir.Topics, kmsg.DescribeLogDirsResponseDirTopic{Topic: name, Partitions: partitions})
		}
	}
	resp.Dirs = append(resp.Dirs, dir)
	return nil
}

func (s *server) describeReplicas(name string, indexes []int32) (answers []kmsg.DescribeLogDirsResponseDirTopicPartition) {
	topic := s.replicas.Topic(name)
	slices.Sort(indexes)
	for _, index := range slices.Compact(indexes) {
		if p, err := topic.Partition(index); err == nil {
			// The lag is always 0, since a replica's high watermark never passes the end of its log.
			answer := kmsg.DescribeLogDirsResponseDirTopicPartition{Partition: index, Size: p.Log().Size()}
			loadtag.Put(&answer, p.Load())
			answers = append(answers, answer)
		}
	}
	return answers
}
