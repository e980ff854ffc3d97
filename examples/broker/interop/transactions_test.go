package interop

import (
	"fmt"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	// transactor is the transactional id, and the group and topic whose offsets the transactions commit.
	transactor = "transactor"

	readCommitted = "READ_COMMITTED=1"
	fenced        = `(?i)fenced|old epoch|newer (producer|instance)|InvalidProducerEpoch`
)

// Those that have the new group protocol use it here. Streams covers Java's transactions in a classic group.
func TestTransactions(t *testing.T) {
	scripted := those(func(c client) bool { return c.transactions && c.name != "kcat" })
	onEachServer(t, scripted, func(s *session, restart func()) {
		t := s.t
		s.env = []string{readCommitted}
		if s.newProtocol {
			s.env = append(s.env, newProtocol)
		}
		s.createInput()
		predecessor := s.openRival()
		producer := s.start("transact", transactor)
		producer.do("begin")
		committed := producer.send("first")
		producer.do("offset", "commit")
		s.requireOffset(1)
		require.ErrorIs(t, predecessor.EndTransaction(t.Context(), kgo.TryCommit), kerr.ProducerFenced)

		producer.do("begin")
		producer.send("aborted")
		producer.do("offset", "abort")
		s.requireOffset(1)

		producer.do("begin")
		committed = append(committed, producer.send("second")...)
		producer.do("commit", "begin")
		producer.send("fenced")
		successor := s.openRival()
		_, err := fmt.Fprintln(producer.input, "commit")
		require.NoError(t, err)
		producer.requireFenced()
		require.NoError(t, successor.EndTransaction(t.Context(), kgo.TryAbort))

		restart()
		s.requireOffset(1)
		s.requireCommitted(committed)
	})
}

// kcat makes one transaction of all its input, and cannot add offsets to it. By default it reads what is committed.
func TestKcatsTransactions(t *testing.T) {
	onEachServer(t, named("kcat"), func(s *session, restart func()) {
		watcher := connect(s.t, []string{s.addr}, kgo.ConsumeTopics(s.topic))
		open := func() (producer *process, sent []string) {
			producer = s.start("transact", transactor)
			for range 2 * partitions {
				s.sent++
				record := fmt.Sprintf("key%04d:%01015d", s.sent, 0) // it reads whole KiBs, and holds back the rest
				_, err := fmt.Fprintln(producer.input, record)
				require.NoError(s.t, err)
				require.NoError(s.t, watcher.PollRecords(patience(s.t), 1).Err())
				sent = append(sent, record+" codec=none")
			}
			return producer, sent
		}
		producer, committed := open()
		producer.finish()

		producer, _ = open()
		require.NoError(s.t, producer.cmd.Process.Signal(syscall.SIGTERM))
		_, _ = producer.wait() // its status says that it was interrupted
		require.Contains(s.t, producer.errors.String(), "Aborting transaction")

		producer, _ = open()
		successor, more := open()
		producer.requireFenced()
		successor.finish()

		restart()
		s.requireCommitted(append(committed, more...))
	})
}

// do has a transact command take these steps.
func (p *process) do(steps ...string) {
	for _, step := range steps {
		_, err := fmt.Fprintln(p.input, step)
		require.NoError(p.t, err)
		require.Equal(p.t, step, p.next())
	}
}

// send writes enough records to reach several partitions, and returns them as a consumer will print them.
func (p *process) send(value string) (records []string) {
	for key := range 2 * partitions {
		record := fmt.Sprintf("key%d:%s", key, value)
		p.do(record)
		records = append(records, record+" codec=none")
	}
	return records
}

func (p *process) requireFenced() {
	_, err := p.wait()
	require.Error(p.t, err)
	require.Regexp(p.t, fenced, p.errors.String())
}

func (s *session) createInput() {
	producer := connect(s.t, []string{s.addr}, kgo.DefaultProduceTopic(transactor))
	_, err := kadm.NewClient(producer).CreateTopic(patience(s.t), 1, 1, nil, transactor)
	require.NoError(s.t, err)
	require.NoError(s.t, producer.ProduceSync(patience(s.t), kgo.StringRecord("0"), kgo.StringRecord("1")).FirstErr())
}

// openRival takes the transactional id, and leaves a transaction open on every partition.
func (s *session) openRival() *kgo.Client {
	rival := s.manualProducer(kgo.TransactionalID(transactor), kgo.TransactionTimeout(5*time.Minute))
	require.NoError(s.t, rival.BeginTransaction())
	s.writeToEachPartition(rival, "rival")
	return rival
}

func (s *session) manualProducer(options ...kgo.Opt) *kgo.Client {
	return connect(s.t, []string{s.addr}, append(options, kgo.RecordPartitioner(kgo.ManualPartitioner()))...)
}

func (s *session) writeToEachPartition(producer *kgo.Client, value string) (records []string) {
	for partition := range int32(partitions) {
		record := kgo.KeyStringRecord("key", value)
		record.Topic, record.Partition = s.topic, partition
		record.Headers = []kgo.RecordHeader{{Key: "codec", Value: []byte("none")}}
		require.NoError(s.t, producer.ProduceSync(patience(s.t), record).FirstErr())
		records = append(records, "key:"+value+" codec=none")
	}
	return records
}

// requireOffset waits until the group has no offset pending in a transaction.
func (s *session) requireOffset(want int64) {
	observer := admin(s.t, s.addr)
	var offsets kadm.OffsetResponses
	require.EventuallyWithT(s.t, func(c *assert.CollectT) {
		var err error
		offsets, err = observer.FetchOffsets(kadm.RequireStable(s.t.Context()), transactor)
		require.NoError(c, err)
		require.NoError(c, offsets.Error())
	}, stuck, pollInterval)
	require.Equal(s.t, want, offsets[transactor][0].At)
}

// requireCommitted has the client read each partition to its end, and see nothing but these records.
func (s *session) requireCommitted(records []string) {
	ends := s.writeToEachPartition(s.manualProducer(), "end")
	consumer := s.start("consume", s.name)
	consumer.expect(append(records, ends...))
	require.Empty(s.t, consumer.stop())
}
