package vitals

import (
	"context"
	"runtime"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/sluice/sluice/examples/broker/internal/cluster/metadata"
	"github.com/sluice/sluice/examples/broker/internal/storage/datadir"
)

var (
	buildInfo = gauge("sluice_build_info", "Always 1.", "node", "version", "go_version")

	controllerActive    = gauge("sluice_controller_active", "1 on the node that is the controller.")
	controllerReachable = gauge("sluice_controller_reachable", "1 if a controller has answered this node recently.")
	featureLevel        = gauge("sluice_feature_level", "The cluster's feature level.")
	metadataVersion     = gauge("sluice_metadata_version",
		"The last change to the cluster that this node has acted on.")

	diskFree = gauge("sluice_disk_free_bytes", "The room left on the data directory's file system.")
	diskSize = gauge("sluice_disk_size_bytes", "The size of the data directory's file system.")
)

func (v *Vitals) collectNode(out chan<- prometheus.Metric, image *metadata.Image, isController bool) {
	out <- buildInfo.of(1, idLabel(v.node.ID), v.node.Version, runtime.Version())
	out <- controllerActive.whether(isController)
	out <- controllerReachable.whether(isController || v.node.Member.HasController())
	out <- featureLevel.of(int64(image.Level()))
	out <- metadataVersion.of(image.Version)
	if volume := v.disk.latest(); volume != nil {
		out <- diskFree.of(volume.UsableBytes)
		out <- diskSize.of(volume.TotalBytes)
	}
}

// measureDisk returns nil if the file system cannot say.
func (v *Vitals) measureDisk(context.Context) *datadir.Volume {
	if volume, err := v.node.Dir.Volume(); err == nil {
		return &volume
	}
	return nil
}
