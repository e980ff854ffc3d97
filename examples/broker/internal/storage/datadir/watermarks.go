package datadir

import (
	"encoding/json"
	"errors"
	"io/fs"
	"path/filepath"

	"github.com/sluice/sluice/examples/broker/internal/cluster/metadata"
	"github.com/sluice/sluice/examples/broker/internal/storage/durable"
)

const highWatermarksName = "high-watermarks.json"

// A Watermark is a high watermark, and the leader epoch of the record before it.
type Watermark struct {
	Offset int64 `json:"offset"`
	Epoch  int32 `json:"epoch"`
}

// UnmarshalJSON also reads format 1, which has only the offset.
func (w *Watermark) UnmarshalJSON(data []byte) error {
	if data[0] != '{' {
		w.Epoch = metadata.NoEpoch
		return json.Unmarshal(data, &w.Offset)
	}
	type fields Watermark
	return json.Unmarshal(data, (*fields)(w))
}

// HighWatermarks returns what SaveHighWatermarks last stored.
func (d *Dir) HighWatermarks() (map[LogName]Watermark, error) {
	marks, err := durable.ReadJSON[map[LogName]Watermark](filepath.Join(d.path, highWatermarksName))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return marks, err
}

// SaveHighWatermarks replaces the stored high watermarks.
func (d *Dir) SaveHighWatermarks(marks map[LogName]Watermark) error {
	d.writeMu.Lock()
	defer d.writeMu.Unlock()
	path := filepath.Join(d.path, highWatermarksName)
	if d.Level() > firstFormat {
		return durable.WriteFile(path, durable.Encode(marks))
	}
	offsets := make(map[LogName]int64, len(marks))
	for name, mark := range marks {
		offsets[name] = mark.Offset
	}
	return durable.WriteFile(path, durable.Encode(offsets))
}
