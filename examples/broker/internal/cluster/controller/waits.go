package controller

import (
	"fmt"
	"slices"
	"time"

	"github.com/sluice/sluice/examples/broker/internal/cluster/metadata"
)

const (
	// waitCheckInterval is longer than an ordinary election takes.
	waitCheckInterval = time.Second
	// maxExplained is how many partitions get a line of their own at one time.
	maxExplained = 20
)

// waitLog says why partitions have no leader: when that changes, and now and then while it lasts.
type waitLog struct {
	version int64
	waits   []metadata.NamedWait // in the image of that version
	said    []metadata.NamedWait
	saidAt  time.Time
}

func (c *Controller) explainWaits(w *waitLog, now time.Time) {
	if image := c.log.image(); image.Version != w.version {
		w.version, w.waits = image.Version, image.Waits()
	}
	same := slices.EqualFunc(w.waits, w.said, func(a, b metadata.NamedWait) bool {
		return a.Topic == b.Topic && a.Partition == b.Partition && slices.Equal(a.For, b.For)
	})
	if same && now.Sub(w.saidAt) < reminderInterval {
		return
	}
	w.said, w.saidAt = w.waits, now
	for _, wait := range w.waits[:min(len(w.waits), maxExplained)] {
		name := fmt.Sprintf("%s-%d", wait.Topic, wait.Partition)
		if wait.Conflict {
			c.logger.Error("a partition has no leader, as its replicas' logs have parted and each may hold committed records; "+
				"an unclean election takes the fullest and sets the rest aside", "partition", name)
		} else {
			c.logger.Warn("a partition waits for replicas that may hold more", "partition", name, "brokers", wait.For)
		}
	}
	if more := len(w.waits) - maxExplained; more > 0 {
		c.logger.Warn("more partitions have no leader", "partitions", more)
	}
}
