package datadir

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/sluice/sluice/examples/broker/internal/durable"
)

const (
	identityName = "sluice.json"

	// formatVersion rises with any change that an older broker would misread.
	formatVersion = 2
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
	case id.FormatVersion < 1:
		return id, fmt.Errorf("%s has no format version", identityName)
	case id.FormatVersion < formatVersion:
		return id, fmt.Errorf("its format is version %d and this broker reads only %d; use an empty directory", id.FormatVersion, formatVersion)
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
	id := identity{FormatVersion: formatVersion, NodeID: nodeID}
	return id, writeJSON(filepath.Join(dir, identityName), id)
}

// ClusterID returns the cluster that the directory belongs to, or "" before it has joined one.
func (d *Dir) ClusterID() string {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.identity.ClusterID
}

// SetClusterID ties the directory to a cluster for good.
func (d *Dir) SetClusterID(clusterID string) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	id := d.identity
	if id.ClusterID == clusterID {
		return nil
	}
	if id.ClusterID != "" {
		return fmt.Errorf("data directory %s belongs to cluster %s, not %.64q", d.path, id.ClusterID, clusterID)
	}
	id.ClusterID = clusterID
	if err := writeJSON(filepath.Join(d.path, identityName), id); err != nil {
		return err
	}
	d.identity = id
	return nil
}

func readJSON(path string, into *identity) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	if err := json.Unmarshal(data, into); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

func writeJSON(path string, value identity) error {
	data, err := json.MarshalIndent(value, "", "  ")
	if err != nil {
		return err
	}
	return durable.WriteFile(path, append(data, '\n'))
}
