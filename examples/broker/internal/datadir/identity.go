package datadir

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/sluice/sluice/examples/broker/internal/durable"
	"github.com/sluice/sluice/examples/broker/internal/topic"
)

const (
	identityName = "sluice.json"

	// formatVersion rises with any change that an older broker would misread.
	formatVersion = 1
)

type identity struct {
	FormatVersion int    `json:"format_version"`
	ClusterID     string `json:"cluster_id"`
	NodeID        int32  `json:"node_id"`
}

func loadIdentity(dir string, nodeID int32) (identity, error) {
	var id identity
	err := readJSON(filepath.Join(dir, identityName), &id)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return format(dir, nodeID)
	case id.FormatVersion > formatVersion: // before err, as a later format may change the other fields' types
		return id, fmt.Errorf("its format is version %d and this broker reads up to %d; use a newer broker", id.FormatVersion, formatVersion)
	case err != nil:
		return id, err
	case id.FormatVersion < 1 || id.ClusterID == "":
		return id, fmt.Errorf("%s has no format version or no cluster id", identityName)
	case id.NodeID != nodeID:
		return id, fmt.Errorf("it belongs to node %d, not node %d", id.NodeID, nodeID)
	}
	return id, nil
}

// format claims a directory, unless something in it could be mistaken for a
// partition and then be cut by recovery.
func format(dir string, nodeID int32) (identity, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return identity{}, err
	}
	for _, entry := range entries {
		if entry.IsDir() && entry.Name() != "lost+found" {
			return identity{}, fmt.Errorf("it holds %q but no %s, so it is not Sluice's; use an empty directory", entry.Name(), identityName)
		}
	}
	// Kafka writes cluster ids the way it writes topic ids.
	id := identity{FormatVersion: formatVersion, ClusterID: topic.NewID().String(), NodeID: nodeID}
	return id, writeJSON(filepath.Join(dir, identityName), id)
}

func readJSON[T identity | Topic](path string, into *T) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	if err := json.Unmarshal(data, into); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

func writeJSON[T identity | Topic](path string, value T) error {
	data, err := json.MarshalIndent(value, "", "  ")
	if err != nil {
		return err
	}
	return durable.WriteFile(path, append(data, '\n'))
}
