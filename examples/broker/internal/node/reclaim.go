package node

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/sluice/sluice/examples/broker/internal/cluster/metadata"
	"github.com/sluice/sluice/examples/broker/internal/cluster/quorum"
	"github.com/sluice/sluice/examples/broker/internal/storage/datadir"
	"github.com/sluice/sluice/examples/broker/internal/storage/durable"
	"github.com/sluice/sluice/examples/broker/internal/tuning"
	"github.com/sluice/sluice/planes/settings"
)

// recoverQuorum is a command of its own, since a setting that was left behind could one day split the cluster.
func recoverQuorum(flags *Flags, s *settings.Settings, logger *slog.Logger) (err error) {
	n := &node{id: number(s, nodeIDName), logger: logger, leads: leadsIn(flags, s)}
	n.adopt(tuning.Resolve(s, tuning.Stored{}))
	if !hasDirectory(s) {
		return fmt.Errorf("--recover-quorum: %s is not a data directory", s.Get(logDirsName))
	}
	if n.dir, err = datadir.Open(s.Get(logDirsName), n.id); err != nil {
		return err
	}
	defer func() {
		if n.dir.WasClean() { // opening it took the mark away, and the logs have not been touched
			err = errors.Join(err, n.dir.MarkClean())
		}
		err = errors.Join(err, n.dir.Close())
	}()
	if n.dir.Level() < metadata.SecondLevel {
		return fmt.Errorf("--recover-quorum needs feature level %d; start the lost voters with empty directories instead",
			metadata.SecondLevel)
	}
	if err := n.recallVoters(); err != nil {
		return err
	}
	roster, err := quorum.Reclaim(context.Background(), n.quorumOptions(s, n.network()), flags.RecoverQuorum)
	if err != nil {
		return fmt.Errorf("--recover-quorum: %w", err)
	}
	logger.Warn("this node is now the only voter; start it without --recover-quorum", "gone", flags.RecoverQuorum)
	return n.dir.SaveVoters(durable.Encode(roster))
}

func hasDirectory(s *settings.Settings) bool {
	_, err := os.Stat(filepath.Join(s.Get(logDirsName), "sluice.json"))
	return err == nil
}
