package datadir

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"

	"github.com/sluice/sluice/examples/broker/internal/cluster/metadata"
	"github.com/sluice/sluice/examples/broker/internal/storage/durable"
)

const votersName, propertiesName = "voters.json", "meta.properties"

// UUID is the directory's id as Kafka's tools show it.
func (d *Dir) UUID() string { return metadata.DirectoryUUID(d.ID()) }

// VotersPath is the file that SaveVoters writes. It need not exist.
func (d *Dir) VotersPath() string { return filepath.Join(d.path, votersName) }

// SaveVoters stores the last list of voters that the node has heard of. Beside it go the directory's ids in
// Kafka's form, which Sluice never reads, and Kafka's tool does to add a voter.
func (d *Dir) SaveVoters(encoded []byte) error {
	d.writeMu.Lock()
	defer d.writeMu.Unlock()
	if err := writeIfChanged(d.VotersPath(), encoded); err != nil {
		return err
	}
	id := d.identity.Load()
	properties := fmt.Appendf(nil, "version=1\ncluster.id=%s\nnode.id=%d\ndirectory.id=%s\n",
		id.ClusterID, id.NodeID, d.UUID())
	return writeIfChanged(filepath.Join(d.path, propertiesName), properties)
}

// writeIfChanged lets a node restart on a full disk.
func writeIfChanged(path string, data []byte) error {
	if old, err := os.ReadFile(path); err == nil && bytes.Equal(old, data) {
		return nil
	}
	return durable.WriteFile(path, data)
}
