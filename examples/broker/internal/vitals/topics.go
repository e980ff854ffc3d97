package vitals

import (
	"cmp"
	"slices"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/sluice/sluice/examples/broker/internal/replica"
)

// maxNamedTopics is how many of a node's topics have series of their own.
const maxNamedTopics = 1000

var (
	logSize         = gauge("sluice_log_size_bytes", "The size of this node's replicas.", "topic")
	producedBytes   = counter("sluice_topic_produced_bytes_total", "Bytes of batches accepted as the leader.", "topic")
	producedRecords = counter("sluice_topic_produced_records_total", "Records accepted as the leader.", "topic")
	consumedBytes   = counter("sluice_topic_consumed_bytes_total", "Bytes of batches sent to consumers.", "topic")
)

// topicSeries gives each free place to the largest topic that has none. A topic keeps its place for as
// long as it is on the node, so that its series have no gaps. The rest are summed.
type topicSeries struct {
	scrape int
	topics map[[16]byte]*topicEntry
	named  int
	rest   replica.TopicUsage // its counters grow by differences, so they do not fall when a topic leaves
}

type topicEntry struct {
	replica.TopicUsage
	scrape int // the last that saw it
	named  bool
}

func (s *topicSeries) collect(out chan<- prometheus.Metric, topics []replica.TopicUsage) {
	for _, t := range s.update(topics) {
		out <- logSize.of(t.LogBytes, t.Name)
		out <- producedBytes.of(t.ProducedBytes, t.Name)
		out <- producedRecords.of(t.ProducedRecords, t.Name)
		out <- consumedBytes.of(t.ConsumedBytes, t.Name)
	}
}

func (s *topicSeries) update(topics []replica.TopicUsage) (shown []replica.TopicUsage) {
	entries := s.entriesFor(topics)
	s.fillPlaces(topics, entries)
	s.rest.Name, s.rest.LogBytes = other, 0
	for i, t := range topics {
		last := entries[i]
		if last.named {
			shown = append(shown, t)
		} else {
			s.rest.LogBytes += t.LogBytes
			s.rest.ProducedBytes += t.ProducedBytes - last.ProducedBytes
			s.rest.ProducedRecords += t.ProducedRecords - last.ProducedRecords
			s.rest.ConsumedBytes += t.ConsumedBytes - last.ConsumedBytes
		}
		last.TopicUsage = t
	}
	if len(shown) < len(topics) {
		shown = append(shown, s.rest)
	}
	return shown
}

// entriesFor also forgets the topics that have gone.
func (s *topicSeries) entriesFor(topics []replica.TopicUsage) []*topicEntry {
	s.scrape++
	if s.topics == nil {
		s.topics = map[[16]byte]*topicEntry{}
	}
	entries := make([]*topicEntry, len(topics))
	for i, t := range topics {
		if entries[i] = s.topics[t.ID]; entries[i] == nil {
			entries[i] = new(topicEntry)
			s.topics[t.ID] = entries[i]
		}
		entries[i].scrape = s.scrape
	}
	s.named = 0
	for id, entry := range s.topics {
		if entry.scrape != s.scrape {
			delete(s.topics, id)
		} else if entry.named {
			s.named++
		}
	}
	return entries
}

func (s *topicSeries) fillPlaces(topics []replica.TopicUsage, entries []*topicEntry) {
	if s.named == maxNamedTopics {
		return
	}
	var waiting []int
	for i, entry := range entries {
		if !entry.named {
			waiting = append(waiting, i)
		}
	}
	slices.SortFunc(waiting, func(a, b int) int { return cmp.Compare(topics[b].LogBytes, topics[a].LogBytes) })
	for _, i := range waiting[:min(len(waiting), maxNamedTopics-s.named)] {
		entries[i].named = true
	}
}
