package node

import (
	"strconv"

	"github.com/prometheus/client_golang/prometheus"
)

var (
	controllerActive = prometheus.NewDesc("sluice_controller_active", "1 on the node that is the controller.", nil, nil)
	featureLevel     = prometheus.NewDesc("sluice_feature_level", "The cluster's feature level.", nil, nil)
	metadataVersion  = prometheus.NewDesc("sluice_metadata_version",
		"The last change to the cluster that this node has acted on.", nil, nil)
	partitionsWaiting = prometheus.NewDesc("sluice_partitions_waiting",
		"On the controller, the partitions that have no leader because this broker may hold more.", []string{"broker"}, nil)
	partitionsInConflict = prometheus.NewDesc("sluice_partitions_in_conflict",
		"On the controller, the partitions that have no leader because their replicas' logs have parted.", nil, nil)
)

// clusterCollector reports a node's view of its cluster.
type clusterCollector struct{ *node }

func (clusterCollector) Describe(descs chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{controllerActive, featureLevel, metadataVersion, partitionsWaiting, partitionsInConflict} {
		descs <- desc
	}
}

func (c clusterCollector) Collect(metrics chan<- prometheus.Metric) {
	gauge := func(desc *prometheus.Desc, value int64, labels ...string) {
		metrics <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, float64(value), labels...)
	}
	image := c.member.Image()
	gauge(featureLevel, int64(image.Level()))
	gauge(metadataVersion, image.Version)
	if c.voter == nil || !c.voter.Active() {
		gauge(controllerActive, 0)
		return
	}
	gauge(controllerActive, 1)
	var conflicts int64
	waiting := map[int32]int64{}
	for _, wait := range image.Waits() {
		for _, id := range wait.For {
			waiting[id]++
		}
		if wait.Conflict {
			conflicts++
		}
	}
	gauge(partitionsInConflict, conflicts)
	for _, b := range image.Brokers() {
		gauge(partitionsWaiting, waiting[b.ID], strconv.Itoa(int(b.ID)))
	}
}
