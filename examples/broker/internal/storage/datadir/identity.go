package datadir

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/sluice/sluice/examples/broker/internal/storage/durable"
)

const identityName = "sluice.json"

type identity struct {
	ClusterID   string `json:"cluster_id"`
	NodeID      int32  `json:"node_id"`
	DirectoryID string `json:"directory_id"`

	format int // stands outside the checksum, where any release can read it
}

func loadIdentity(dir string, nodeID int32) (identity, error) {
	path := filepath.Join(dir, identityName)
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return format(dir, nodeID)
	} else if err != nil {
		return identity{}, err
	}
	var header struct { // all that a later format promises
		Version int `json:"format_version"`
	}
	if json.Unmarshal(data, &header) != nil || header.Version < 1 {
		return identity{}, fmt.Errorf("%s is damaged: it has no format version", identityName)
	}
	if header.Version > latestFormat {
		return identity{}, fmt.Errorf("its format is version %d and this broker reads up to %d; use a newer broker", header.Version, latestFormat)
	}
	id, err := durable.ReadJSON[identity](path)
	id.format = header.Version
	if err == nil && id.NodeID != nodeID {
		err = fmt.Errorf("it belongs to node %d, not node %d", id.NodeID, nodeID)
	}
	return id, err
}

func (id identity) write(dir string) error {
	fields := bytes.TrimPrefix(durable.Encode(id), []byte("{"))
	return durable.WriteFile(filepath.Join(dir, identityName), fmt.Appendf(nil, `{"format_version":%d,%s`, id.format, fields))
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
	id := identity{NodeID: nodeID, DirectoryID: rand.Text(), format: firstFormat}
	return id, id.write(dir)
}

// ID lets the controller tell a broker that has restarted from one that has a new disk.
func (d *Dir) ID() string { return d.identity.Load().DirectoryID }

// ClusterID returns the cluster that the directory belongs to, or "" before it has joined one.
func (d *Dir) ClusterID() string { return d.identity.Load().ClusterID }

// SetClusterID ties the directory to a cluster for good.
func (d *Dir) SetClusterID(clusterID string) error {
	if d.ClusterID() == clusterID {
		return nil
	}
	d.writeMu.Lock()
	defer d.writeMu.Unlock()
	id := *d.identity.Load()
	if id.ClusterID != "" && id.ClusterID != clusterID {
		return fmt.Errorf("data directory %s belongs to cluster %s, not %.64q", d.path, id.ClusterID, clusterID)
	}
	id.ClusterID = clusterID
	if err := id.write(d.path); err != nil {
		return err
	}
	d.identity.Store(&id)
	return nil
}
