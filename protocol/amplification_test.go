package protocol_test

import (
	"bytes"
	"cmp"
	"fmt"
	"reflect"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/protocol"
)

// typedRouteBytes is the default cap on a typed request other than Produce.
const typedRouteBytes = 1 << 20

func skipUnderRaceDetector(t *testing.T) {
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		t.Skip("an instrumented build allocates each of kmsg's arrays twice")
	}
}

func allocatedBy(f func()) int {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	f()
	runtime.ReadMemStats(&after)
	return int(after.TotalAlloc - before.TotalAlloc)
}

func expectBoundedDecode(t *testing.T, name string, key, version int16, body []byte) {
	t.Helper()
	allocated := allocatedBy(func() { _, _ = decode(key, version, body) })
	t.Logf("%s: %d bytes allocate %d MiB", name, len(body), allocated>>20)
	assert.LessOrEqual(t, allocated, 4*len(body)+128<<20, name)
	if cost, err := protocol.DecodeCost(key, version, body); err == nil {
		const requestItself = 4 << 10
		assert.LessOrEqual(t, allocated, cost+requestItself, "%s: DecodeCost is a bound", name)
	}
}

// oneOfEverything encodes req with one element in each of its arrays, at every depth.
func oneOfEverything(req kmsg.Request) []byte {
	var fill func(reflect.Value)
	fill = func(v reflect.Value) {
		switch {
		case !v.CanSet():
		case v.Kind() == reflect.Struct:
			for i := range v.NumField() {
				fill(v.Field(i))
			}
		case v.Kind() == reflect.Slice && v.Type().Elem().Kind() != reflect.Uint8:
			v.Set(reflect.MakeSlice(v.Type(), 1, 1))
			fill(v.Index(0))
		}
	}
	fill(reflect.ValueOf(req).Elem())
	return req.AppendTo(nil)
}

// inflation makes the array count at an offset claim all the bytes that are left, at so many an
// element. If elements can be that short, kmsg allocates them all up front.
type inflation struct{ at, elementBytes int }

// hostileBody is a valid body up to its last inflated count, and filler from there on.
type hostileBody struct {
	req       kmsg.Request
	valid     []byte
	inflated  []inflation
	filler    []byte
	allocated int // at trialBytes
}

const trialBytes = 2 << 10

func appendCount(req kmsg.Request, dst []byte, n int) []byte {
	if req.IsFlexible() {
		return kbin.AppendCompactArrayLen(dst, n)
	}
	return kbin.AppendArrayLen(dst, n)
}

func (h hostileBody) build(size int) (body []byte) {
	from := 0
	for _, count := range h.inflated {
		body = append(body, h.valid[from:count.at]...)
		body = appendCount(h.req, body, (size-len(body)-4)/count.elementBytes)
		from = count.at + len(appendCount(h.req, nil, 1))
	}
	return append(body, bytes.Repeat(h.filler, size/len(h.filler))...)[:size]
}

func (h hostileBody) tried() hostileBody {
	body := h.build(trialBytes)
	// Straight to kmsg, so that the search finds what the limits have to stop.
	fresh := kmsg.RequestForKey(h.req.Key())
	fresh.SetVersion(h.req.GetVersion())
	h.allocated = allocatedBy(func() { _ = fresh.ReadFrom(body) })
	return h
}

func byAllocation(a, b hostileBody) int { return cmp.Compare(a.allocated, b.allocated) }

// worstBody searches the nests of arrays in a request, and the smallest tagged elements to fill them with.
func worstBody(req kmsg.Request) hostileBody {
	nests := []hostileBody{{req: req, valid: oneOfEverything(req), filler: []byte{0}}}
	worst := nests[0]
	for at := range worst.valid {
		if !bytes.HasPrefix(worst.valid[at:], appendCount(req, nil, 1)) {
			continue
		}
		var deeper []hostileBody
		for _, h := range nests {
			outer := h.inflated
			for elementBytes := 1; elementBytes <= 12; elementBytes++ {
				h.inflated = append(slices.Clone(outer), inflation{at, elementBytes})
				deeper = append(deeper, h.tried())
			}
		}
		h := slices.MaxFunc(deeper, byAllocation)
		nests, worst = append(nests, h), slices.MaxFunc([]hostileBody{worst, h}, byAllocation)
		for fieldBytes := 1; fieldBytes <= 6 && req.IsFlexible(); fieldBytes++ {
			h.filler = append(bytes.Repeat([]byte{1}, fieldBytes), 1, 99, 0) // empty fields, then one unknown tag
			worst = slices.MaxFunc([]hostileBody{worst, h.tried()}, byAllocation)
		}
	}
	return worst
}

func TestDecodingTheWorstBodiesIsBounded(t *testing.T) {
	skipUnderRaceDetector(t)
	var worst []hostileBody
	for req := range everyRequest {
		api, version := protocol.API{Key: req.Key()}, req.GetVersion()
		// An element is shortest on the wire in the first version of each encoding.
		if version == 0 || api.IsFlexible(version) != api.IsFlexible(version-1) || version == req.MaxVersion() {
			worst = append(worst, worstBody(req))
		}
	}
	slices.SortStableFunc(worst, byAllocation)
	require.Greater(t, worst[len(worst)-1].allocated, 90*trialBytes, "the search finds at least the known amplification")
	for _, h := range worst[len(worst)-4:] {
		name := fmt.Sprintf("%s v%d, counts at %v, filler %v", kmsg.NameForKey(h.req.Key()), h.req.GetVersion(), h.inflated, h.filler)
		expectBoundedDecode(t, name, h.req.Key(), h.req.GetVersion(), h.build(typedRouteBytes))
	}
}

func TestDecodingLargeProduceRequestsIsBounded(t *testing.T) {
	skipUnderRaceDetector(t)
	const start = "\x00\x00\x01\x00\x00\x00\x00" // no transaction, acks=1, no timeout
	topics := func(count int, each string) []byte {
		return append(kbin.AppendCompactArrayLen([]byte(start), count), strings.Repeat(each, count)+"\x00"...)
	}
	distinctTags := kbin.AppendUvarint([]byte(start+"\x01"), 100_000)
	for key := range uint32(100_000) {
		distinctTags = append(kbin.AppendUvarint(distinctTags, key), 0)
	}
	for name, body := range map[string][]byte{
		"tagged topics at the cap":   topics(50_000, "\x01\x01\x01\x00\x00"),
		"tagged topics past the cap": topics(2_000_000, "\x01\x01\x01\x00\x00"),
		"distinct tags":              distinctTags,
		"long names":                 topics(500, string(kbin.AppendCompactString(nil, strings.Repeat("x", 28_673)))+"\x01\x00"),
		"inflated counts":            worstBody(&kmsg.ProduceRequest{Version: 9}).build(16 << 20),
	} {
		expectBoundedDecode(t, name, int16(kmsg.Produce), 9, body)
	}
}
