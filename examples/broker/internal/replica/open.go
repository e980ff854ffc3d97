package replica

import (
	"errors"
	"fmt"
	"log/slog"

	"golang.org/x/sync/errgroup"

	"github.com/sluice/sluice/examples/broker/internal/cluster/metadata"
	"github.com/sluice/sluice/examples/broker/internal/storage/commitlog"
	"github.com/sluice/sluice/examples/broker/internal/storage/datadir"
	"github.com/sluice/sluice/examples/broker/internal/storage/durable"
)

// open loads logs. One that fails costs only its own partition, and is tried again.
func (m *Manager) open(partitions []*Partition, atStart bool) {
	dir := m.opts.Dir
	if atStart {
		marks, err := dir.HighWatermarks()
		if err != nil {
			m.opts.Logger.Warn("high watermarks start from zero", "error", err)
		}
		for _, p := range partitions {
			p.saved = marks[p.name]
		}
	}
	var group errgroup.Group
	group.SetLimit(parallelLogs)
	for _, p := range partitions {
		group.Go(func() error {
			if err := p.open(atStart && dir.WasClean()); err != nil {
				p.broken = fmt.Errorf("opening the log of %v: %w", p, err)
				p.health.suffer(metadata.Unreadable, keepAll)
				m.complain("a replica is offline", slog.Any("error", p.broken))
			}
			return p.broken
		})
	}
	if err := group.Wait(); err != nil && atStart {
		m.opts.Logger.Error("some replicas are offline", "first_error", err)
	}
	if atStart {
		m.opts.Logger.Info("opened the logs", "partitions", len(partitions), "clean_shutdown", dir.WasClean(),
			"last_stop", dir.LastRun().Stop)
	}
}

func (p *Partition) open(wasClean bool) error {
	m := p.m
	config := commitlog.Config{Files: m.files, Logger: m.opts.Logger, Aside: m.opts.Dir.AsidePath(), OnTrouble: p.troubled}
	config.Replicated = m.image.Load().TopicByID(p.topicID).Partitions[p.index].ComparesCopies()
	log, err := commitlog.Open(m.opts.Dir.LogPath(p.name), config, wasClean)
	if err != nil {
		return err
	}
	err = p.finishRepair(log)
	if epoch := log.Tip().Epoch; epoch > metadata.MaxReportedEpoch {
		err = fmt.Errorf("its last batch has leader epoch %d, so it is %w", epoch, durable.ErrDamaged)
	}
	if err != nil {
		log.Abandon()
		return err
	}
	p.log, p.flush.do, p.trim.do = log, log.Sync, p.raiseStart
	fault, committed := judge(log, p.saved)
	p.highWatermark = min(max(committed, log.Committed()), log.Bounds().End)
	if fault != metadata.NoFault {
		p.health.notice(fault)
		m.opts.Logger.Warn("a log may have lost committed records", "partition", p.String(), "fault", fault,
			"end_offset", log.Bounds().End, "high_watermark", p.saved.Offset)
	}
	return nil
}

// judge compares a log that has just been opened with its saved high watermark, and says how much of that still holds.
func judge(log *commitlog.Log, saved datadir.Watermark) (_ metadata.Fault, committed int64) {
	bounds, found := log.Bounds(), log.Recovery()
	epoch := log.EpochAt(saved.Offset - 1)
	canCompare := saved.Offset > bounds.Start && saved.Epoch != commitlog.NoEpoch && epoch != commitlog.NoEpoch
	short := bounds.End < saved.Offset
	switch {
	case found.EpochFell, canCompare && epoch > saved.Epoch, canCompare && epoch < saved.Epoch && !short:
		return metadata.Damaged, 0
	case canCompare && epoch < saved.Epoch:
		// A loss of power can undo a cut inside the last epoch, and so bring back records that were never committed.
		return metadata.Short, log.EndOfEpoch(epoch - 1).End
	case found.Short || short:
		return metadata.Short, saved.Offset
	}
	return metadata.NoFault, saved.Offset
}

// checkAge finds metadata that has gone back in time, for a directory that has no record by which the controller could.
func (m *Manager) checkAge(topics hostedTopics) error {
	if !m.opts.Dir.LastRun().Unrecorded || m.opts.AcceptOlder {
		return nil
	}
	for p := range replicasOf(topics) {
		if p.broken == nil && p.log.Tip().Epoch > topics.Get(p.topicID).Partitions[p.index].LeaderEpoch {
			return fmt.Errorf("%v has records of a later leader epoch: %w", p, metadata.ErrOlderThanLogs)
		}
	}
	return nil
}

// removeOrphans deletes the logs of partitions that were moved away while the broker was down. A topic
// that the metadata does not know may have been deleted, or forgotten, so its logs are set aside.
func (m *Manager) removeOrphans(image *metadata.Image) {
	stored, err := m.opts.Dir.Logs()
	if err != nil {
		m.opts.Logger.Error("cannot list the logs", "error", err)
	}
	wanted := map[datadir.LogName]bool{}
	for p := range replicasOf(m.held.Load().topics) {
		wanted[p.name] = true
	}
	for _, name := range stored {
		topicID, index := name.Parse()
		t := image.TopicByID(topicID)
		switch {
		case wanted[name]:
		case t != nil && int(index) < len(t.Partitions) && !m.opts.AcceptOlder:
			m.opts.Logger.Info("deleting a log that is no longer assigned to this broker", "log", name)
			m.discard(name)
		default:
			m.setAside(name, "the metadata does not give it to this broker")
			m.opts.Dir.RemoveTopic(topicID)
		}
	}
	m.trashed.raise() // for whatever the last process left
}

func (m *Manager) setAside(name datadir.LogName, reason string) {
	dir, err := m.opts.Dir.SetAside(name)
	if err != nil {
		m.opts.Logger.Error("cannot set a log aside", "log", name, "error", err)
		return
	}
	m.opts.Logger.Warn("set a log aside", "log", name, "reason", reason, "aside", dir)
}

func isDamage(err error) bool {
	return errors.Is(err, durable.ErrDamaged) || errors.Is(err, commitlog.ErrDamaged)
}
