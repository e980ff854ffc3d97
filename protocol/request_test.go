package protocol_test

import (
	"math"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/protocol"
)

// decode does what a worker does with a body.
func decode(key, version int16, body []byte) (kmsg.Request, error) {
	if _, err := protocol.DecodeCost(key, version, body); err != nil {
		return nil, err
	}
	req := kmsg.RequestForKey(key)
	req.SetVersion(version)
	return req, protocol.DecodeRequest(req, body)
}

func reencode[R kmsg.Request](t *testing.T, req R) R {
	decoded, err := decode(req.Key(), req.GetVersion(), req.AppendTo(nil))
	require.NoError(t, err)
	return decoded.(R)
}

func TestMetadataMeansTheSameInEveryVersion(t *testing.T) {
	empty := []kmsg.MetadataRequestTopic{}
	assert.Nil(t, reencode(t, &kmsg.MetadataRequest{Version: 0, Topics: empty}).Topics, "v0's empty list means all")
	assert.Nil(t, reencode(t, &kmsg.MetadataRequest{Version: 1}).Topics)
	assert.Equal(t, empty, reencode(t, &kmsg.MetadataRequest{Version: 1, Topics: empty}).Topics)
	assert.True(t, reencode(t, &kmsg.MetadataRequest{Version: 3}).AllowAutoTopicCreation)
	assert.False(t, reencode(t, &kmsg.MetadataRequest{Version: 4}).AllowAutoTopicCreation)
}

func TestStringsAreLimitedTo32767Bytes(t *testing.T) {
	for _, length := range []int{math.MaxInt16, math.MaxInt16 + 1} {
		text := strings.Repeat("x", length)
		for _, req := range []kmsg.Request{
			&kmsg.ProduceRequest{Version: 9, TransactionID: &text},
			&kmsg.ProduceRequest{Version: 9, Topics: []kmsg.ProduceRequestTopic{{Topic: text}}},
			&kmsg.DeleteGroupsRequest{Version: 2, Groups: []string{text}},
		} {
			_, err := decode(req.Key(), req.GetVersion(), req.AppendTo(nil))
			assert.Equal(t, length > math.MaxInt16, err != nil, "%T with %d bytes: %v", req, length, err)
		}
	}
}

func TestProduceElementsAreCapped(t *testing.T) {
	cost := func(partitions int) error {
		req := kmsg.ProduceRequest{Version: 9, Topics: []kmsg.ProduceRequestTopic{{Partitions: make([]kmsg.ProduceRequestTopicPartition, partitions)}}}
		_, err := protocol.DecodeCost(0, 9, req.AppendTo(nil))
		return err
	}
	require.NoError(t, cost(99_999))
	require.ErrorContains(t, cost(100_000), "more than 100000")
}

func FuzzDecode(f *testing.F) {
	for req := range everyRequest {
		if req.Key() == int16(kmsg.Produce) || req.GetVersion() == req.MaxVersion() {
			f.Add(uint8(req.Key()), uint8(req.GetVersion()), oneOfEverything(req))
		}
	}
	f.Fuzz(func(t *testing.T, key, version uint8, body []byte) {
		if len(body) > math.MaxInt16 {
			t.Skip("long enough to meet limits that kmsg does not have")
		}
		// Every body is tried as Produce too, which has a scanner of its own.
		for _, want := range []kmsg.Request{kmsg.RequestForKey(int16(key)), kmsg.NewPtrProduceRequest()} {
			if want == nil {
				continue
			}
			want.SetVersion(int16(version) % (want.MaxVersion() + 1))
			wantErr := want.ReadFrom(body)
			_, err := decode(want.Key(), want.GetVersion(), body)
			require.Equal(t, wantErr == nil, err == nil, "%T v%d: kmsg says %v, Sluice %v", want, want.GetVersion(), wantErr, err)
			if err == nil {
				produce, isProduce := want.(*kmsg.ProduceRequest)
				require.Equal(t, !isProduce || produce.Acks != 0, protocol.ExpectsReply(want.Key(), want.GetVersion(), body))
			}
		}
	})
}
