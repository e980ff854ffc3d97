package vitals

import (
	"cmp"
	"context"
	"slices"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/sluice/sluice/examples/broker/internal/cluster/metadata"
	"github.com/sluice/sluice/handlers/groups"
)

// maxLagSeries is how many pairs of a group and a topic have series of their own on a node.
const maxLagSeries = 2000

var groupLagRecords = gauge("sluice_group_lag",
	"On a group's coordinator, the offsets between its commits and the high watermarks.", "group", "topic")

// A reading is a group's label and a topic that it has committed in.
type reading struct{ group, topic string }

type groupLag struct {
	reading
	records int64
}

func (v *Vitals) collectLags(out chan<- prometheus.Metric, image *metadata.Image) {
	for _, lag := range v.lags.latest() {
		if lag.topic == other || image.Topic(lag.topic) != nil {
			out <- groupLagRecords.of(lag.records, lag.group, lag.topic)
		}
	}
}

// A lagMeter compares the offsets that this node coordinates with the ends of their partitions.
type lagMeter struct {
	node Node
	ends ends
}

func (m *lagMeter) measure(ctx context.Context) []groupLag {
	image, commits := m.node.Member.Image(), slices.Collect(m.node.Groups.Committed())
	m.ends = m.ends.keptFor(image, commits)
	m.ends.refresh(ctx, m.node, image)
	return greatest(sumLags(image, commits, m.ends))
}

func sumLags(image *metadata.Image, commits []groups.Committed, ends ends) map[reading]int64 {
	lags, labels := map[reading]int64{}, map[string]string{}
	for _, c := range commits {
		end, wanted := ends[partitionOf(image, c)]
		if !wanted || end == unknownEnd || c.Offset < 0 {
			continue
		}
		if labels[c.Group] == "" { // an id may take 32 KiB
			labels[c.Group] = nameLabel(c.Group)
		}
		lags[reading{labels[c.Group], c.Topic}] += max(end-c.Offset, 0)
	}
	return lags
}

// greatest sums the lags beyond the limit into one.
func greatest(lags map[reading]int64) []groupLag {
	sorted := make([]groupLag, 0, len(lags))
	for r, records := range lags {
		sorted = append(sorted, groupLag{r, records})
	}
	if len(sorted) <= maxLagSeries {
		return sorted
	}
	slices.SortFunc(sorted, func(a, b groupLag) int {
		return cmp.Or(cmp.Compare(b.records, a.records), cmp.Compare(a.group, b.group), cmp.Compare(a.topic, b.topic))
	})
	rest := groupLag{reading: reading{other, other}}
	for _, lag := range sorted[maxLagSeries:] {
		rest.records += lag.records
	}
	return append(slices.Clone(sorted[:maxLagSeries]), rest)
}
