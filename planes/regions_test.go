package planes_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/planes"
	"github.com/sluice/sluice/protocol"
)

// regionFile lends regions of a file of random bytes, and counts their releases.
type regionFile struct {
	file                    *os.File
	data                    []byte
	lent, released, repeats atomic.Int64
}

func newRegionFile(t *testing.T, size int) *regionFile {
	f := &regionFile{data: make([]byte, size)}
	_, _ = rand.NewChaCha8([32]byte{}).Read(f.data)
	path := filepath.Join(t.TempDir(), "segment")
	require.NoError(t, os.WriteFile(path, f.data, 0o600))
	var err error
	f.file, err = os.Open(path)
	require.NoError(t, err)
	t.Cleanup(func() { _ = f.file.Close() })
	return f
}

func (f *regionFile) region(offset, length int) protocol.FileRegion {
	f.lent.Add(1)
	var released atomic.Bool
	return protocol.FileRegion{File: f.file, Offset: int64(offset), Length: int64(length), Release: func() {
		if released.Swap(true) {
			f.repeats.Add(1)
		} else {
			f.released.Add(1)
		}
	}}
}

func (f *regionFile) expectEachReleasedOnce(srv *server) {
	srv.t.Helper()
	srv.awaitEmpty()
	assert.Positive(srv.t, f.lent.Load())
	assert.Equal(srv.t, f.lent.Load(), f.released.Load(), "regions released")
	assert.Zero(srv.t, f.repeats.Load(), "repeated releases")
}

func fillFetch(resp *kmsg.FetchResponse, records ...[]byte) {
	for i, batch := range records {
		p := kmsg.NewFetchResponseTopicPartition()
		p.Partition, p.HighWatermark, p.RecordBatches = int32(i), 42, batch
		resp.Topics = append(resp.Topics, kmsg.FetchResponseTopic{Topic: "t", Partitions: []kmsg.FetchResponseTopicPartition{p}})
	}
}

func TestFetchWithRegionsIsByteIdenticalToKmsg(t *testing.T) {
	lengths := []int{0, 1, 20, 126, 127, 16382, 16383, 70_000} // around each size of a compact length
	f := newRegionFile(t, 80_000)
	records := func(of func(offset, length int) []byte) [][]byte {
		all := [][]byte{[]byte("in memory")}
		for i, length := range lengths {
			all = append(all, of(i, length))
		}
		slices.Reverse(all) // so that regions are sent in another order than they were attached
		return all
	}
	srv := serve(t, planes.Limits{}, handlers.Typed(4, 18, func(_ context.Context, c *handlers.Call, _ *kmsg.FetchRequest, resp *kmsg.FetchResponse) error {
		c.Attach(f.region(0, 5)) // never used
		fillFetch(resp, records(func(offset, length int) []byte { return c.Attach(f.region(offset, length)) })...)
		return nil
	}))
	client := srv.Dial()
	for version := int16(4); version <= 18; version++ {
		req := &kmsg.FetchRequest{Version: version}
		want := req.ResponseKind().(*kmsg.FetchResponse)
		fillFetch(want, records(func(offset, length int) []byte { return f.data[offset : offset+length] })...)
		got, err := client.Raw(t.Context(), req.Key(), version, req.AppendTo(nil))
		require.NoError(t, err)
		require.True(t, bytes.Equal(want.AppendTo(nil), got), "v%d", version)
	}
	require.NoError(t, client.Close())
	f.expectEachReleasedOnce(srv)
}

func TestRawRegionsLargerThanSocketBuffersHoldNoWorker(t *testing.T) {
	f := newRegionFile(t, beyondSocketBuffers)
	srv := serve(t, planes.Limits{Workers: 1}, raw(testKey, func(_ context.Context, c *handlers.Call) error {
		c.AppendFile(f.region(3, 5))
		c.Append([]byte("between"))
		c.AppendFile(f.region(0, len(f.data)))
		c.AppendFile(f.region(9, 0))
		c.AppendFile(f.region(1, 1))
		return nil
	}))
	w, other := srv.dial(), srv.dial()
	w.send(request(echoKey, 1, "before"), request(testKey, 2, ""), request(echoKey, 3, "after"))
	srv.awaitBlockedWrite()
	other.expectServed()

	assert.Equal(t, "before", string(w.reply(1)))
	assert.True(t, bytes.Equal(slices.Concat(f.data[3:8], []byte("between"), f.data, f.data[1:2]), w.reply(2)))
	assert.Equal(t, "after", string(w.reply(3)))
	require.NoError(t, errors.Join(w.Close(), other.Close()))
	f.expectEachReleasedOnce(srv)
}

func TestRegionsOfAReplyThatIsNotSentAreReleasedOnce(t *testing.T) {
	type ending func(f *regionFile, c *handlers.Call, resp *kmsg.FetchResponse, placeholder []byte) error
	for name, end := range map[string]ending{
		"error": func(*regionFile, *handlers.Call, *kmsg.FetchResponse, []byte) error { return errors.New("failed") },
		"panic": func(*regionFile, *handlers.Call, *kmsg.FetchResponse, []byte) error { panic("failed") },
		"no reply": func(_ *regionFile, c *handlers.Call, _ *kmsg.FetchResponse, _ []byte) error {
			c.NoReply()
			return nil
		},
		"placeholder used twice": func(_ *regionFile, _ *handlers.Call, resp *kmsg.FetchResponse, placeholder []byte) error {
			fillFetch(resp, placeholder)
			return nil
		},
		"placeholder changed": func(f *regionFile, c *handlers.Call, resp *kmsg.FetchResponse, _ []byte) error {
			fillFetch(resp, append(c.Attach(f.region(0, 1)), 0))
			return nil
		},
		"negative length": func(f *regionFile, c *handlers.Call, resp *kmsg.FetchResponse, _ []byte) error {
			fillFetch(resp, c.Attach(f.region(0, -1)))
			return nil
		},
		"too long for a frame": func(f *regionFile, c *handlers.Call, resp *kmsg.FetchResponse, _ []byte) error {
			fillFetch(resp, c.Attach(f.region(0, 1<<30)), c.Attach(f.region(0, 1<<30)))
			return nil
		},
		"too many": func(f *regionFile, c *handlers.Call, resp *kmsg.FetchResponse, _ []byte) error {
			for range 1 << 14 {
				fillFetch(resp, c.Attach(f.region(0, 1)))
			}
			return nil
		},
		"AppendFile on a typed route": func(f *regionFile, c *handlers.Call, _ *kmsg.FetchResponse, _ []byte) error {
			c.AppendFile(f.region(0, 1))
			return nil
		},
		"close grace over": func(_ *regionFile, c *handlers.Call, _ *kmsg.FetchResponse, _ []byte) error {
			c.Delay(never, replyNow)
			return nil
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newRegionFile(t, 100)
			srv := serve(t, planes.Limits{CloseGrace: pollInterval}, handlers.Typed(4, 18, func(_ context.Context, c *handlers.Call, _ *kmsg.FetchRequest, resp *kmsg.FetchResponse) error {
				placeholder := c.Attach(f.region(0, 100))
				fillFetch(resp, placeholder)
				return end(f, c, resp, placeholder)
			}))
			w := srv.dial()
			w.send(encoded(&kmsg.FetchRequest{Version: 12}, 1))
			w.halfClose()
			w.expectEOF()
			f.expectEachReleasedOnce(srv)
		})
	}
}

func TestRegionsCutOffMidwayAreReleasedOnce(t *testing.T) {
	for name, tc := range map[string]struct {
		limits planes.Limits
		cut    func(*server, *wire)
	}{
		"reset": {cut: func(srv *server, w *wire) {
			srv.awaitBlockedWrite()
			w.reset()
		}},
		"write timeout": {planes.Limits{WriteTimeout: shortDeadline}, func(srv *server, _ *wire) { srv.awaitCloses("write_timeout", 1) }},
		"forced shutdown": {cut: func(srv *server, _ *wire) {
			srv.awaitBlockedWrite()
			require.Error(srv.t, srv.Shutdown(endedContext()))
		}},
	} {
		t.Run(name, func(t *testing.T) {
			f := newRegionFile(t, 1<<20)
			srv := serve(t, tc.limits, raw(testKey, func(_ context.Context, c *handlers.Call) error {
				for range beyondSocketBuffers >> 20 {
					c.AppendFile(f.region(0, 1<<20))
				}
				return nil
			}))
			w := srv.dial()
			w.send(requests(testKey, 2))
			tc.cut(srv, w)
			f.expectEachReleasedOnce(srv)
		})
	}
}

func TestUnreadableRegionClosesItsConnection(t *testing.T) {
	for name, closeFile := range map[string]bool{"file ends early": false, "file is closed": true} {
		t.Run(name, func(t *testing.T) {
			f := newRegionFile(t, 100)
			if closeFile {
				require.NoError(t, f.file.Close())
			}
			srv := serve(t, planes.Limits{}, raw(testKey, func(_ context.Context, c *handlers.Call) error {
				c.AppendFile(f.region(50, 100))
				c.AppendFile(f.region(0, 10))
				return nil
			}))
			w := srv.dial()
			w.send(request(echoKey, 1, ""), request(testKey, 2, ""), request(echoKey, 3, ""))
			w.reply(1)
			rest, err := io.ReadAll(w)
			require.NoError(t, err)
			assert.LessOrEqual(t, len(rest), 8+50, "nothing may pose as the missing bytes")
			require.NoError(t, w.Close())
			srv.awaitCloses("file_failed", 1)
			srv.awaitLog(f.file.Name())
			f.expectEachReleasedOnce(srv)
		})
	}
}
