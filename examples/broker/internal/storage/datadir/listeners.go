package datadir

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/sluice/sluice/examples/broker/internal/storage/durable"
)

// The values may be passwords, so their file is in a directory that only the owner can enter.
const privateName, listenersName = "private", "listeners.json"

// Listeners returns what SaveListeners was last given.
func (d *Dir) Listeners() (map[string]string, error) {
	values, err := durable.ReadJSON[map[string]string](filepath.Join(d.path, privateName, listenersName))
	if errors.Is(err, fs.ErrNotExist) {
		return map[string]string{}, nil
	}
	return values, err
}

// SaveListeners keeps a copy of the listeners' stored settings, for the time before the node has metadata.
func (d *Dir) SaveListeners(values map[string]string) error {
	d.writeMu.Lock()
	defer d.writeMu.Unlock()
	private := filepath.Join(d.path, privateName)
	if err := errors.Join(durable.MkdirAll(private), os.Chmod(private, 0o700)); err != nil {
		return err
	}
	return writeIfChanged(filepath.Join(private, listenersName), durable.Encode(values))
}
