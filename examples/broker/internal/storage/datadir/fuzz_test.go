package datadir_test

import (
	"encoding/json"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/examples/broker/internal/storage/datadir"
	"github.com/sluice/sluice/examples/broker/internal/storage/durable"
	"github.com/sluice/sluice/internal/seeded"
)

func FuzzFiles(f *testing.F) {
	names := []string{"sluice.json", "run.json", "high-watermarks.json", "private/listeners.json"}
	identity := durable.Encode(map[string]int{"node_id": 1})[1:]
	f.Add(uint8(0), `{"format_version" : 1,`+string(identity), false)
	f.Add(uint8(0), `{"FORMAT_VERSION":1,`+string(identity), false)
	f.Add(uint8(1), `{"broker_epoch":4,"changes":-1,"era":7,"boot_id":"b","placed":1}`, true)
	f.Add(uint8(1), "\x00\x00", false)
	f.Add(uint8(2), `{"a/t-0":5,"a/t-1":{"offset":5,"epoch":1},"a/t-2":null}`, true)
	f.Add(uint8(3), `{"listeners":"A://:0"}`, true)
	f.Fuzz(func(t *testing.T, file uint8, text string, withChecksum bool) {
		path, name := seeded.QuickDir(t), names[int(file)%len(names)]
		require.NoError(t, open(t, path).Close())
		if withChecksum && json.Valid([]byte(text)) {
			text = string(durable.Encode(json.RawMessage(text)))
		}
		write(t, filepath.Join(path, name), text)

		d, err := datadir.Open(path, 1)
		if err != nil {
			require.Equal(t, "sluice.json", name, "no other file may stop the node: %v", err)
			return
		}
		for _, err := range []error{errorOf(d.HighWatermarks()), errorOf(d.Listeners())} {
			if err != nil {
				require.ErrorIs(t, err, durable.ErrDamaged)
			}
		}
		err = d.Reach(2)
		require.NoError(t, d.Close())
		if err == nil {
			require.Equal(t, 2, open(t, path).Level())
		}
	})
}

func errorOf[T any](_ T, err error) error { return err }
