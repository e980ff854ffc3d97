// Package txntest runs a consume-transform-produce loop with franz-go, and checks that it was exactly once.
package txntest

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"
)

// Protocols are the options that make a client use each protocol of transactions.
func Protocols() map[string]kgo.Opt {
	older := kversion.Stable()
	for key, version := range map[kmsg.Key]int16{kmsg.Produce: 11, kmsg.EndTxn: 3, kmsg.TxnOffsetCommit: 3} {
		older.SetMaxKeyVersion(key.Int16(), version)
	}
	return map[string]kgo.Opt{"older": kgo.MaxVersions(older), "KIP-890": kgo.MaxVersions(kversion.Stable())}
}

// A Loop copies a topic to another. Both must exist, and be empty.
type Loop struct {
	// Name is its transactional id and its group.
	Name     string
	From, To string
	// Options lead its clients to the server.
	Options []kgo.Opt
	// Disturb, if set, is called in each transaction, counted from 0, once its records are written.
	Disturb func(transaction int)
}

const records, perTransaction = 24, 3

// Run copies some records, with every third transaction aborted and a new process after every fourth. It then
// requires a read_committed reader to see each record once.
func (l Loop) Run(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	plain := l.connect(t, kgo.ConsumeTopics(l.To))
	var want []string
	for i := range records {
		want = append(want, fmt.Sprintf("%02d", i))
		require.NoError(t, plain.ProduceSync(ctx, l.record(l.From, want[i])).FirstErr())
	}

	session, copied := l.start(t), map[string]bool{}
	defer func() { session.Close() }()
	for n := 0; len(copied) < records; n++ {
		taken := session.PollRecords(ctx, perTransaction).Records()
		require.NoError(t, ctx.Err(), "%d records were copied", len(copied))
		committed, err := l.copy(ctx, session, n, taken)
		for _, r := range taken {
			if committed {
				require.False(t, copied[string(r.Value)], "record %s was consumed again after its commit", r.Value)
				copied[string(r.Value)] = true
			}
		}
		require.NoError(t, err, "transaction %d", n)
		if n%4 == 3 {
			session.Close()
			session = l.start(t)
		}
	}

	var got []string
	for len(got) < records && ctx.Err() == nil {
		plain.PollFetches(ctx).EachRecord(func(r *kgo.Record) { got = append(got, string(r.Value)) })
	}
	slices.Sort(got)
	require.Equal(t, want, got)
}

func (l Loop) copy(ctx context.Context, session *kgo.GroupTransactSession, n int, taken []*kgo.Record) (bool, error) {
	if err := session.Begin(); err != nil {
		return false, err
	}
	commit := n%3 != 1
	for _, r := range taken {
		value := string(r.Value)
		if !commit {
			value += " aborted"
		}
		if session.ProduceSync(ctx, l.record(l.To, value)).FirstErr() != nil {
			commit = false
		}
	}
	if l.Disturb != nil {
		l.Disturb(n)
	}
	return session.End(ctx, kgo.TransactionEndTry(commit))
}

func (Loop) record(topic, value string) *kgo.Record {
	return &kgo.Record{Topic: topic, Key: []byte(value), Value: []byte(value)}
}

func (l Loop) options(more ...kgo.Opt) []kgo.Opt {
	return slices.Concat([]kgo.Opt{
		kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.FetchMaxWait(20 * time.Millisecond), kgo.ProducerLinger(0),
		kgo.MetadataMinAge(10 * time.Millisecond),
		kgo.RetryBackoffFn(func(int) time.Duration { return 10 * time.Millisecond }),
	}, l.Options, more, []kgo.Opt{kgo.RequestRetries(10_000), kgo.RetryTimeout(time.Minute)})
}

func (l Loop) connect(t *testing.T, more ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(l.options(more...)...)
	require.NoError(t, err)
	t.Cleanup(client.Close)
	return client
}

func (l Loop) start(t *testing.T) *kgo.GroupTransactSession {
	session, err := kgo.NewGroupTransactSession(l.options(
		kgo.TransactionalID(l.Name), kgo.ConsumerGroup(l.Name), kgo.ConsumeTopics(l.From),
		kgo.Balancers(kgo.RoundRobinBalancer()), kgo.HeartbeatInterval(100*time.Millisecond),
	)...)
	require.NoError(t, err)
	return session
}
