package interop

import (
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/protocol/records"
)

// shapes say how compacted logs are written. Each word is a batch, and each letter a record:
//
//	a  stays                 k  is replaced by a later one
//	t  stays, with no value  x  has no value, and is replaced
//	A  stays, and is large   K  is large, and is replaced
//
// Two large records do not fit in one fetch, nor are their segments merged. A batch that starts with + is the only
// one of an idempotent producer, so its header stays. The word | ends a segment. The word ! restarts the broker,
// which keeps the next batch's header too.
func shapes() []string {
	all := []string{
		"a ! k ! k k", "k ! k ! k a", "a +k a", "a +k +k a", "a +k +kk +kkk +k a", "+k +k +k", "t x tx xt",
		"kka kak akk", "akk +k +k akk", "K akk | K a", "K a k | K k | K k | K", "K a +k +k | K +k +k a",
		"A akk A", "A +k +k A", "a " + strings.Repeat("+k ", 50) + "a",
	}
	random := rand.New(rand.NewPCG(1, 2))
	words := strings.Fields("a k +k +k +kk ak ka akk kak +akk tx |")
	count := 4
	if full {
		count = 40
	}
	for range count {
		var shape []string
		for range 15 {
			shape = append(shape, words[random.IntN(len(words))])
		}
		all = append(all, strings.Join(shape, " "))
	}
	return all
}

const (
	restarts      = 2 // the most in any shape
	segmentMillis = 1000
)

var largeValue = func() []byte {
	noise := make([]byte, 540<<10)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	return base64.StdEncoding.AppendEncode(nil, noise)
}()

// A compactedLog is a shape in a partition.
type compactedLog struct {
	partition
	codec  records.Codec
	stages []string // the words between restarts
	clock  int64
}

// compactedLogs has each shape plain and in gzip, which all clients have, and one shape in the other codecs.
func compactedLogs() (logs []*compactedLog) {
	add := func(codec records.Codec, shape string) {
		logs = append(logs, &compactedLog{
			partition: partition{number: int32(len(logs)), name: fmt.Sprint(codec, " ", shape)},
			codec:     codec, stages: strings.Split(shape, "!"), clock: time.Now().UnixMilli(),
		})
	}
	for _, shape := range shapes() {
		add(records.None, shape)
		add(records.Gzip, shape)
	}
	for codec := records.Snappy; codec <= records.Zstd; codec++ {
		add(codec, "Ak kka +k +k K akk | K kak")
	}
	return logs
}

func (l *compactedLog) write(t *testing.T, producer rawProducer, words string) {
	for word := range strings.FieldsSeq(words) {
		if word == "|" {
			l.clock += 2 * segmentMillis
			continue
		}
		letters, idempotent := strings.CutPrefix(word, "+")
		var all []records.Record
		for _, letter := range letters {
			all = append(all, l.record(letter))
		}
		b, err := records.Build(l.codec, all...)
		require.NoError(t, err)
		if idempotent {
			b.SetProducer(rand.Int64(), 0, 0)
		}
		require.NoError(t, producer.send(l.number, b), l.name)
	}
}

// record also takes z, for the one that replaces the others.
func (l *compactedLog) record(letter rune) records.Record {
	codec := []byte(l.codec.String())
	r := records.Record{Timestamp: l.clock, Key: []byte("k"), Value: []byte(strings.Repeat("value", 20))}
	r.Headers = r.Headers.With("codec", codec)
	switch letter {
	case 't', 'x':
		r.Value = nil
	case 'A', 'K':
		r.Value = largeValue
	}
	if strings.ContainsRune("atA", letter) {
		r.Key = fmt.Append(nil, "key", len(l.lines))
	}
	if strings.ContainsRune("atAz", letter) {
		l.expect(r.Key, r.Value, codec)
	}
	return r
}

func TestEveryClientReadsCompactedLogs(t *testing.T) {
	t.Parallel()
	const topic = "table"
	cluster := startCluster(t, oneNode, "log.cleaner.backoff.ms=100", "group.initial.rebalance.delay.ms=0")
	node, logs := cluster.Node(1), compactedLogs()
	cluster.CreateTopic(topic, slices.Repeat([][]int32{oneNode}, len(logs)),
		"segment.bytes=1048576", fmt.Sprint("segment.ms=", segmentMillis))
	producer := newRawProducer(t, node.Advertised, topic)
	for stage := range restarts + 1 {
		if stage > 0 {
			node.Stop()
			node.Start()
			node.AwaitReady()
			producer = newRawProducer(t, node.Advertised, topic)
		}
		for _, l := range logs {
			if i := stage - (restarts + 1 - len(l.stages)); i >= 0 {
				l.write(t, producer, l.stages[i])
			}
		}
	}
	for _, l := range logs {
		l.write(t, producer, "z |")
		require.NoError(t, producer.send(l.number, l.end(t, l.clock)))
	}
	require.NoError(t, node.SetConfig(topic, "cleanup.policy", "compact"))
	cluster.Await(func() error {
		for _, l := range logs {
			count := 0
			for b := range records.Batches(node.Stored(topic, l.number)) {
				count += int(b.Count())
			}
			if count != len(l.lines) {
				return fmt.Errorf("%q has %d records, not %d", l.name, count, len(l.lines))
			}
		}
		return nil
	})

	inParallel(t, clients, func(t *testing.T, c client) {
		var wanted []partition
		for _, l := range logs {
			if slices.Contains(c.codecs, l.codec.String()) {
				wanted = append(wanted, l.partition)
			}
		}
		s := c.at(t, node.Advertised)
		s.topic = topic
		assert.Empty(t, s.read(wanted, stuck))
	})
}
