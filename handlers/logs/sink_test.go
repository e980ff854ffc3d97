package logs_test

import (
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/handlers/logs"
	"github.com/sluice/sluice/internal/batchtest"
	"github.com/sluice/sluice/planes/planestest"
	"github.com/sluice/sluice/protocol/records"
)

// A basin keeps what its sink is given, unless check fails.
type basin struct {
	server
	mu  sync.Mutex
	got []string
}

func newBasin(t *testing.T, opts logs.SinkOptions, check func() error) *basin {
	b := new(basin)
	routes := logs.Sink(func(_ context.Context, _ string, batch []records.Record) error {
		if err := check(); err != nil {
			return err
		}
		b.mu.Lock()
		defer b.mu.Unlock()
		for _, r := range batch {
			b.got = append(b.got, string(r.Value))
		}
		return nil
	}, opts)
	b.server = server{Server: planestest.Start(t, handlers.NewMux(routes...)), t: t}
	return b
}

func (b *basin) received() []string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Clone(b.got)
}

func succeed() error { return nil }

func TestASinkThatFailsAndPanicsGetsEachRecordOnceInOrder(t *testing.T) {
	t.Parallel()
	d := dice{rng: rand.New(rand.NewPCG(1, 2))}
	b := newBasin(t, logs.SinkOptions{}, func() error {
		switch d.roll(12) {
		case 0:
			panic("in the sink")
		case 1, 2, 3:
			return errInjected
		}
		return nil
	})
	client := b.client(kgo.DefaultProduceTopic(orders), kgo.ProducerBatchMaxBytes(512))
	var want []string
	var sent []*kgo.Record
	for i := range 300 {
		want = append(want, fmt.Sprintf("%050d", i))
		sent = append(sent, kgo.StringRecord(want[i]))
	}
	require.NoError(t, client.ProduceSync(t.Context(), sent...).FirstErr())
	assert.Equal(t, want, b.received())
}

func TestASinkKeepsAProducersOrderFromWhereverItStarts(t *testing.T) {
	var failed atomic.Bool
	b := newBasin(t, logs.SinkOptions{}, func() error {
		if failed.Swap(true) {
			return nil
		}
		return errInjected
	})
	for _, step := range []struct {
		sequence int32
		want     error
	}{{40, kerr.KafkaStorageError}, {41, kerr.OutOfOrderSequenceNumber}, {40, nil}, {41, nil}, {40, nil}} {
		_, err := b.produceWithin(patience, batchtest.Sequenced(t, 1, 0, step.sequence, strconv.Itoa(int(step.sequence))))
		require.ErrorIs(t, err, step.want)
	}
	assert.Equal(t, []string{"40", "41"}, b.received())
}

func TestASinkKeepsThePlaceOfAFirstBatchThatItHadNoAllowanceFor(t *testing.T) {
	t.Parallel()
	b := newBasin(t, logs.SinkOptions{}, succeed)
	// Each of these is renumbered, which costs 4 MiB of the request's allowance.
	unnumbered := batchtest.Records(1, "x", "x")
	unnumbered[1].OffsetDelta = 0
	filler := batchtest.Encode(batchtest.New(t, records.Snappy, unnumbered))
	parts := slices.Repeat([]kmsg.ProduceRequestTopicPartition{{Partition: 1, Records: filler}}, 64)
	sequenced := batchtest.New(t, records.Snappy, batchtest.Records(1, "first"))
	sequenced.ProducerID, sequenced.ProducerEpoch, sequenced.FirstSequence = 1, 0, 0
	first, second := batchtest.Encode(sequenced), batchtest.Sequenced(t, 1, 0, 1, "second")
	parts = append(parts, kmsg.ProduceRequestTopicPartition{Records: first})

	socket, err := net.Dial("tcp", b.Bootstrap())
	require.NoError(t, err)
	conn := planestest.NewClient(socket)
	defer conn.Close()
	req := kmsg.ProduceRequest{Version: 9, Acks: -1, Topics: []kmsg.ProduceRequestTopic{{Topic: orders, Partitions: parts}}}
	resp, err := req.RequestWith(t.Context(), conn)
	require.NoError(t, err)
	require.Equal(t, kerr.RequestTimedOut.Code, resp.Topics[0].Partitions[len(parts)-1].ErrorCode)

	_, err = b.produceWithin(patience, second)
	require.ErrorIs(t, err, kerr.OutOfOrderSequenceNumber)
	for _, batch := range []records.Batch{first, second} {
		_, err = b.produceWithin(patience, batch)
		require.NoError(t, err)
	}
	assert.Equal(t, []string{"first", "second"}, b.received())
}

func TestASinkRefusesWhatItCannotDeliverWhole(t *testing.T) {
	b := newBasin(t, logs.SinkOptions{}, succeed)
	bomb := batchtest.Encode(batchtest.New(t, records.Zstd, batchtest.Records(1, strings.Repeat("\x00", 64<<20))))
	require.Less(t, len(bomb), 64<<10)
	crowd, err := records.Build(records.Zstd, make([]records.Record, 200_001)...)
	require.NoError(t, err)
	for _, c := range []struct {
		batch []byte
		want  error
	}{
		{slices.Concat(plain(t, "a"), plain(t, "b")), kerr.InvalidRecord},
		{bomb, kerr.MessageTooLarge},
		{crowd, kerr.MessageTooLarge},
	} {
		_, err := b.produceWithin(patience, c.batch)
		require.ErrorIs(t, err, c.want)
	}
	_, err = b.fetch(0)
	require.ErrorIs(t, err, kerr.TopicAuthorizationFailed)
	assert.Empty(t, b.received())
}

func TestASinksRefusalReachesTheProducer(t *testing.T) {
	b := newBasin(t, logs.SinkOptions{}, func() error {
		return &records.Error{
			Code: kerr.InvalidRecord, Reason: "not JSON", Faults: []records.Fault{{Index: 1, Reason: "a stray comma"}},
		}
	})
	req := produceRequest(0, plain(t, "{}", ","), patience)
	answer := ask[*kmsg.ProduceResponse](b.server, req).Topics[0].Partitions[0]
	assert.Equal(t, kerr.InvalidRecord.Code, answer.ErrorCode)
	require.Len(t, answer.ErrorRecords, 1)
	assert.EqualValues(t, 1, answer.ErrorRecords[0].RelativeOffset)
}

func TestASinkWithFixedTopicsAndAddress(t *testing.T) {
	b := newBasin(t, logs.SinkOptions{
		Topics: []string{"clicks"}, Advertised: func(string) (string, int32) { return "localhost", 0 },
	}, succeed)
	metadata, err := kadm.NewClient(b.client()).Metadata(t.Context())
	require.NoError(t, err)
	assert.Equal(t, []string{"clicks"}, metadata.Topics.Names())
	assert.Equal(t, "localhost", metadata.Brokers[0].Host)
	_, err = b.produceWithin(patience, plain(t, "a"))
	require.ErrorIs(t, err, kerr.UnknownTopicOrPartition)
}

func TestASinkLogsWhatItDoesNotShow(t *testing.T) {
	var logged strings.Builder
	b := newBasin(t, logs.SinkOptions{Logger: slog.New(slog.NewTextHandler(&logged, nil))},
		func() error { return errInjected })
	_, err := b.produceWithin(patience, plain(t, "a"))
	require.ErrorIs(t, err, kerr.KafkaStorageError)
	assert.Contains(t, logged.String(), errInjected.Error())
}
