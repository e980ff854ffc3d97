package protocol_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
	"pgregory.net/rapid"

	"github.com/sluice/sluice/protocol"
)

func TestHeaderRoundTripsAndEveryTruncationFails(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := protocol.RequestHeader{
			Key: rapid.Int16().Draw(t, "key"), Version: rapid.Int16Min(1).Draw(t, "version"), CorrelationID: rapid.Int32().Draw(t, "id"),
			ClientID: rapid.SliceOfN(rapid.Byte(), 1, 40).Draw(t, "client"),
		}
		head := kbin.AppendInt32(kbin.AppendInt16(kbin.AppendInt16(nil, want.Key), want.Version), want.CorrelationID)
		head = kbin.AppendString(head, string(want.ClientID))
		flexible := rapid.Bool().Draw(t, "flexible")
		if flexible {
			var tags kmsg.Tags
			for key, value := range rapid.MapOfN(rapid.Uint32(), rapid.SliceOf(rapid.Byte()), 0, 3).Draw(t, "tags") {
				tags.Set(key, value)
			}
			head = tags.AppendEach(kbin.AppendUvarint(head, uint32(tags.Len())))
		}
		got, body, err := protocol.ParseRequestHeader(append(head, "body"...), flexible)
		require.NoError(t, err)
		require.Equal(t, want, got)
		require.Equal(t, "body", string(body))
		for cut := range head {
			_, _, err := protocol.ParseRequestHeader(head[:cut], flexible)
			require.Error(t, err, "cut at %d", cut)
		}
	})
}

func TestFlexibleVersionsAgreeWithKmsg(t *testing.T) {
	for req := range everyRequest {
		assert.Equal(t, req.IsFlexible(), protocol.API{Key: req.Key()}.IsFlexible(req.GetVersion()), "%T v%d", req, req.GetVersion())
	}
	assert.False(t, protocol.API{Key: 10000}.IsFlexible(9))
	assert.False(t, protocol.API{Key: -1}.IsFlexible(9))
}

func everyRequest(yield func(kmsg.Request) bool) {
	for key := range int16(kmsg.MaxKey + 1) {
		for version := int16(0); ; version++ {
			req := kmsg.RequestForKey(key)
			if req == nil || version > req.MaxVersion() {
				break
			}
			if req.SetVersion(version); !yield(req) {
				return
			}
		}
	}
}

func FuzzRequestHeader(f *testing.F) {
	f.Add([]byte("\x00\x12\x00\x03\x00\x00\x00\x01\x00\x02id\x01\x00\x01xbody"), true)
	f.Add([]byte("\x00\x03\x00\x00\x00\x00\x00\x01\xff\xffbody"), false)
	f.Add([]byte("\x00\x07\x00\x00\x00\x00\x00\x01"), false)
	f.Add([]byte("\x00\x03\x00\x09\x00\x00\x00\x01\x00\x00\xff\xff\xff\xff\x0f"), true)
	f.Fuzz(func(t *testing.T, frame []byte, flexible bool) {
		r := kbin.Reader{Src: frame}
		key, version, id, client := r.Int16(), r.Int16(), r.Int32(), ""
		if key != int16(kmsg.ControlledShutdown) || version != 0 {
			if named := r.NullableString(); named != nil {
				client = *named
			}
		}
		if flexible {
			kmsg.SkipTags(&r)
		}
		h, body, err := protocol.ParseRequestHeader(frame, flexible)
		require.Equal(t, r.Ok(), err == nil)
		if err == nil {
			require.Equal(t, []any{key, version, id, client, r.Src}, []any{h.Key, h.Version, h.CorrelationID, string(h.ClientID), body})
		}
	})
}
