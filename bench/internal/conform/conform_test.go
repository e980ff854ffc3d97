package conform

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"github.com/sluice/sluice/bench/internal/brokers"
	"github.com/sluice/sluice/bench/internal/target"
)

var everything = Options{Harmful: true, Parallel: 32, Timeout: time.Minute}

func unwatched(int, int) {}

// runOnCluster runs the suite on two brokers with SASL, so that no case lacks what it needs.
func runOnCluster(t *testing.T, kind brokers.Kind, opts Options, settings ...string) Report {
	launcher, err := brokers.NewLauncher(t.TempDir())
	require.NoError(t, err)
	launcher.Login = plain.Auth{User: "alice", Pass: "secret"}.AsMechanism()
	cluster, err := launcher.Start(t.Context(), kind, 2, append(settings, "sasl.enabled.mechanisms=PLAIN", "connections.max.reauth.ms=3600000",
		"group.initial.rebalance.delay.ms=0", "group.min.session.timeout.ms=100", "offsets.topic.num.partitions=4")...)
	require.NoError(t, err)
	defer func() { require.NoError(t, cluster.Stop()) }()

	server := target.Target{Addr: cluster.Addr(), SASL: launcher.Login}
	report, err := Run(t.Context(), server, opts, unwatched)
	require.NoError(t, err)
	for _, r := range report.With(Failed) {
		t.Errorf("%s: %s", r.Name, r.Why)
	}
	requireNothingLeft(t, server)
	return report
}

func requireNothingLeft(t *testing.T, server target.Target) {
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		client, err := kgo.NewClient(server.ClientOptions()...) // a new one, which has cached nothing
		require.NoError(c, err)
		defer client.Close()
		topics, err := kadm.NewClient(client).ListTopics(t.Context())
		require.NoError(c, err)
		require.Empty(c, topics.Names())
		groups, err := kadm.NewClient(client).ListGroups(t.Context())
		require.NoError(c, err)
		require.Empty(c, groups.Groups())
	}, 20*time.Second, 50*time.Millisecond)
}

func TestTheBrokerConformsAsDocumented(t *testing.T) {
	users := filepath.Join(t.TempDir(), "users.properties")
	require.NoError(t, os.WriteFile(users, []byte("alice=secret\n"), 0o600))
	report := runOnCluster(t, brokers.Sluice, everything,
		"security.protocol=SASL_PLAINTEXT", "sasl.users.file="+users, "node.sasl.username=alice", "node.sasl.password=secret")

	assert.Empty(t, report.With(Skipped), "every advertised version needs a case, and every case must run")
	checkReference(t, report)
}

// A suite that passed everything would prove nothing, so each of these breaks one rule.
func TestWrongAnswersAreCaught(t *testing.T) {
	for _, fault := range []struct {
		name, why string
		key       kmsg.Key
		answer    kmsg.Response
	}{
		{"Produce/bad-crc", "Produce: got no error, want CORRUPT_MESSAGE", kmsg.Produce,
			&kmsg.ProduceResponse{Topics: []kmsg.ProduceResponseTopic{{Partitions: make([]kmsg.ProduceResponseTopicPartition, 1)}}}},
		{"Produce/acks-0", "the correlation id of the reply to ApiVersions", kmsg.Produce, &kmsg.ProduceResponse{}},
		{"Fetch/mid-batch", "the records are null", kmsg.Fetch,
			&kmsg.FetchResponse{Topics: []kmsg.FetchResponseTopic{{Partitions: make([]kmsg.FetchResponseTopicPartition, 1)}}}},
		{"Fetch/v11", "the reply has 0 topics, want 1", kmsg.Fetch, &kmsg.FetchResponse{}},
		{"Fetch/v4", "bytes after its last field", kmsg.Fetch, padded{&kmsg.FetchResponse{}}},
	} {
		cluster, err := kfake.NewCluster(kfake.NumBrokers(1))
		require.NoError(t, err)
		t.Cleanup(cluster.Close)
		cluster.ControlKey(fault.key.Int16(), func(req kmsg.Request) (kmsg.Response, error, bool) {
			fault.answer.SetVersion(req.GetVersion())
			return fault.answer, nil, true
		})
		server, opts := target.Target{Addr: cluster.ListenAddrs()[0]}, everything
		opts.Case = []string{fault.name}
		report, err := Run(t.Context(), server, opts, unwatched)
		require.NoError(t, err)
		require.Len(t, report.With(Failed), 1, fault.name)
		require.Contains(t, report.Results[0].Why, fault.why)
		requireNothingLeft(t, server)
	}
}

type padded struct{ kmsg.Response }

func (p padded) AppendTo(dst []byte) []byte { return append(p.Response.AppendTo(dst), 0) }

func TestAnInterruptStillCleansUpAndHarmIsOptional(t *testing.T) {
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1))
	require.NoError(t, err)
	defer cluster.Close()
	server := target.Target{Addr: cluster.ListenAddrs()[0]}
	ctx, interrupt := context.WithCancel(t.Context())
	cluster.ControlKey(kmsg.Produce.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
		interrupt()
		return nil, nil, true // no reply
	})
	report, err := Run(ctx, server, Options{Case: []string{"produce"}, Parallel: 1, Timeout: time.Minute}, unwatched)
	require.ErrorIs(t, err, context.Canceled)
	require.Len(t, report.Results, 1)
	require.Equal(t, "interrupted", report.Results[0].Why)
	requireNothingLeft(t, server)

	report, err = Run(t.Context(), server, Options{Case: []string{"*/oversize*"}, Parallel: 1, Timeout: time.Minute}, unwatched)
	require.NoError(t, err)
	var printed strings.Builder
	require.NoError(t, report.WriteText(&printed))
	require.Contains(t, printed.String(), "skipped  needs --harmful: wire/oversize-frame\n")

	_, err = Run(t.Context(), server, Options{Case: []string{"nothing"}, Parallel: 1, Timeout: time.Minute}, unwatched)
	require.ErrorContains(t, err, `no case matches "nothing"`)
}
