package conform

import (
	"encoding/binary"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/bench/internal/records"
	"github.com/sluice/sluice/bench/internal/target"
)

var wireUses = map[kmsg.Key]func(*trial){
	kmsg.ApiVersions: func(t *trial) {
		resp := call(t.bootstrap(), apiVersionsRequest())
		t.code("ApiVersions", resp.ErrorCode, nil)
		for _, api := range resp.ApiKeys {
			if known, ok := t.advertised[kmsg.Key(api.ApiKey)]; ok {
				equal(t, "the versions of "+target.APIName(kmsg.Key(api.ApiKey)), target.Range{Min: api.MinVersion, Max: api.MaxVersion}, known)
			}
		}
		t.check(len(resp.ApiKeys) >= len(t.advertised), "it lists %d APIs, and v0 lists %d", len(resp.ApiKeys), len(t.advertised))
	},
	kmsg.SASLHandshake:    useHandshake,
	kmsg.SASLAuthenticate: useAuthenticate,
}

// floors are versions that some mainstream client sends whatever is advertised, or looks for
// before it turns a feature on. Each API must offer all of its range, if it is offered at all.
var floors = target.Versions{
	kmsg.ApiVersions: {Min: 0, Max: 3}, kmsg.Metadata: {Min: 0, Max: 9}, kmsg.Produce: {Min: 0, Max: 7}, kmsg.Fetch: {Min: 4, Max: 10},
	kmsg.ListOffsets: {Min: 1, Max: 1}, kmsg.OffsetFetch: {Min: 1, Max: 1}, kmsg.OffsetCommit: {Min: 2, Max: 2},
	kmsg.FindCoordinator: {Min: 0, Max: 1}, kmsg.JoinGroup: {Min: 0, Max: 2}, kmsg.SyncGroup: {Min: 0, Max: 1},
	kmsg.Heartbeat: {Min: 0, Max: 1}, kmsg.LeaveGroup: {Min: 0, Max: 1}, kmsg.InitProducerID: {Min: 0, Max: 0},
	kmsg.SASLHandshake: {Min: 0, Max: 1}, kmsg.SASLAuthenticate: {Min: 0, Max: 1},
}

var wireRules = []Case{
	rule("ApiVersions/client-floors", "the advertised ranges hold the versions that mainstream clients insist on, Produce v0 among them", func(t *trial) {
		for key, floor := range floors {
			offered, ok := t.advertised[key]
			t.check(!ok || offered.Min <= floor.Min && offered.Max >= floor.Max,
				"%s is offered from v%d to v%d, and clients need v%d to v%d", target.APIName(key), offered.Min, offered.Max, floor.Min, floor.Max)
		}
	}),
	rule("ApiVersions/too-new", "a version that is too new gets UNSUPPORTED_VERSION and the API's range in a v0 body, and the connection stays open", func(t *trial) {
		c, resp := t.bootstrap(), &kmsg.ApiVersionsResponse{}
		frame, _ := prepare(c, apiVersionsRequest())
		binary.BigEndian.PutUint16(frame[6:], 999)
		c.write(frame)
		c.receive(c.lastID, resp)
		t.code("ApiVersions v999", resp.ErrorCode, kerr.UnsupportedVersion)
		t.check(slices.ContainsFunc(resp.ApiKeys, func(api kmsg.ApiVersionsResponseApiKey) bool {
			return api.ApiKey == kmsg.ApiVersions.Int16() && api.MaxVersion == t.advertised[kmsg.ApiVersions].Max
		}), "the reply does not give the versions of ApiVersions")
		c.ping()
	}),
	rule("ApiVersions/bad-software-name", "a software name with a space gets INVALID_REQUEST", func(t *trial) {
		t.need(kmsg.ApiVersions, 3)
		req := apiVersionsRequest()
		req.ClientSoftwareName = "not valid"
		t.code("ApiVersions", call(t.bootstrap(), req).ErrorCode, kerr.InvalidRequest)
	}),
	rule("wire/null-client-id", "a null client id is accepted", func(t *trial) {
		c, req := t.bootstrap(), metadataRequest()
		req.Version = t.version(kmsg.Metadata)
		c.write(new(kmsg.RequestFormatter).AppendRequest(nil, req, 1))
		c.receive(1, req.ResponseKind())
	}),
	rule("wire/any-correlation-id", "the correlation id comes back as sent, whatever its value and even if repeated", func(t *trial) {
		for _, id := range []int32{0, -1, 1<<31 - 1, -1 << 31, 7, 7} {
			t.bootstrap().lastID = id - 1
			t.bootstrap().ping()
		}
	}),
	rule("wire/unknown-tagged-field", "a tagged field that the server does not know is ignored", func(t *trial) {
		t.need(kmsg.Metadata, 9)
		req := metadataRequest()
		req.UnknownTags.Set(9999, []byte("from a later release"))
		t.check(len(call(t.bootstrap(), req).Brokers) > 0, "the reply has no brokers")
	}),
	rule("wire/split-frame", "a request may arrive a byte at a time", func(t *trial) {
		frame, wait := prepare(t.bootstrap(), apiVersionsRequest())
		for piece := range slices.Chunk(frame, 1) {
			t.bootstrap().write(piece)
			time.Sleep(time.Millisecond) // or the kernel would join them
		}
		t.code("ApiVersions", wait().ErrorCode, nil)
	}),
	rule("wire/pipelined", "a hundred writes sent at once are stored and answered in order", func(t *trial) {
		tp := t.newTopic()
		var frames []byte
		var waits []func() *kmsg.ProduceResponse
		for range 100 {
			frame, wait := prepare(tp.conn(), tp.produceRequest(-1, records.Encode(batchOf("a"))))
			frames, waits = append(frames, frame...), append(waits, wait)
		}
		tp.conn().write(frames)
		for i, wait := range waits {
			tp.expectStoredAt(t.produced(wait()), int64(i))
		}
	}),
	rule("wire/slow-then-quick", "a quick request is answered after a slow one that was sent before it", func(t *trial) {
		tp := t.newTopic()
		req := tp.fetchRequest(0)
		req.MaxWaitMillis = 300
		slow, quick := start(tp.conn(), req), start(tp.conn(), apiVersionsRequest())
		t.expectBatches(t.fetched(slow()))
		t.code("ApiVersions", quick().ErrorCode, nil)
	}),
	rule("wire/close-after-sending", "requests that have arrived are carried out though the client has closed", func(t *trial) {
		tp := t.newTopic()
		c := t.dial(tp.leader)
		for range 20 {
			start(c, tp.produceRequest(0, records.Encode(batchOf("a"))))
		}
		t.must("close", c.Close())
		t.eventually("all 20 records", func() bool { return tp.listOffsets(latest).Offset == 20 })
	}),
	rule("wire/stalled-neighbour", "a connection that stops in mid-frame holds up no other", func(t *trial) {
		stalled := t.dial(t.server.Addr)
		frame, wait := prepare(stalled, apiVersionsRequest())
		stalled.write(frame[:10])
		t.bootstrap().ping()
		stalled.write(frame[10:])
		t.code("ApiVersions", wait().ErrorCode, nil)
	}),
}
