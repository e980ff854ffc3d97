package protocol_test

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
	"pgregory.net/rapid"

	"github.com/sluice/sluice/protocol"
)

// flatten seals a reply and returns its frame, with each region read from file.
func flatten(t require.TestingT, r *protocol.Reply, file []byte) (frame []byte) {
	size, err := r.Seal()
	require.NoError(t, err)
	buf, splices, _ := r.Take()
	from := 0
	for _, s := range splices {
		frame = append(append(frame, buf.B[from:s.At]...), file[s.Offset:s.Offset+s.Length]...)
		frame = append(frame, s.Lent()...)
		from = s.At
	}
	frame = append(frame, buf.B[from:]...)
	require.Len(t, frame, size)
	return frame
}

func TestResponseHeaderIsTaggedIfFlexibleExceptForAPIVersions(t *testing.T) {
	frame := func(key kmsg.Key, flexible bool) string {
		var r protocol.Reply
		r.Begin(int16(key), 7, flexible, 0)
		r.Append([]byte("x"))
		return string(flatten(t, &r, nil))
	}
	assert.Equal(t, "\x00\x00\x00\x05\x00\x00\x00\x07x", frame(kmsg.Metadata, false))
	assert.Equal(t, "\x00\x00\x00\x06\x00\x00\x00\x07\x00x", frame(kmsg.Metadata, true))
	assert.Equal(t, "\x00\x00\x00\x05\x00\x00\x00\x07x", frame(kmsg.ApiVersions, true))
}

func TestAnyMixOfRegionsAndBytesEncodesAsKmsgWould(t *testing.T) {
	file := []byte(strings.Repeat("0123456789", 2000))
	rapid.Check(t, func(t *rapid.T) {
		version := rapid.Int16Range(4, 18).Draw(t, "version")
		var r protocol.Reply
		var plain, attached []kmsg.FetchResponseTopicPartition
		for offset, length := range rapid.SliceOfN(rapid.IntRange(0, 17_000), 0, 8).Draw(t, "lengths") {
			p := kmsg.FetchResponseTopicPartition{RecordBatches: file[offset : offset+length]}
			plain = append(plain, p)
			if rapid.Bool().Draw(t, "as a region") {
				p.RecordBatches = r.Attach(protocol.FileRegion{File: new(os.File), Offset: int64(offset), Length: int64(length)})
			} else if length > 0 && rapid.Bool().Draw(t, "as lent bytes") {
				p.RecordBatches = r.AttachBytes(p.RecordBatches)
			}
			attached = append(attached, p)
		}
		response := func(partitions []kmsg.FetchResponseTopicPartition) kmsg.Response {
			return &kmsg.FetchResponse{Version: version, Topics: []kmsg.FetchResponseTopic{{Partitions: partitions}}}
		}
		r.BeginBare(0)
		require.NoError(t, r.Encode(response(attached)))
		require.Equal(t, kbin.AppendBytes(nil, response(plain).AppendTo(nil)), flatten(t, &r, file))
	})
}

func TestReplyWithAnOverlongStringIsRefused(t *testing.T) {
	var r protocol.Reply
	r.BeginBare(0)
	assert.ErrorContains(t, r.Encode(&kmsg.MetadataResponse{Version: 2, ClusterID: new(strings.Repeat("x", 1<<15))}), "32767")
}
