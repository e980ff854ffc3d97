package drive

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/alecthomas/kong"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"github.com/sluice/sluice/bench/internal/records"
	"github.com/sluice/sluice/bench/internal/target"
	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/internal/testcert"
	"github.com/sluice/sluice/planes/planestest"
)

type flags struct {
	Options Options `embed:""`
	Pacing  Pacing  `embed:""`
}

func parse(t *testing.T, args string) (f flags) {
	t.Helper()
	_, err := kong.Must(&f).Parse(strings.Fields("--warm-up=0 -d 50ms -c 2 --partitions=3 --fill-mib=1 " + args))
	require.NoError(t, err)
	return f
}

func quiet(string, time.Duration) func(Moment) { return nil }

func run(t *testing.T, server target.Target, args string) Result {
	t.Helper()
	f := parse(t, args)
	result, err := Run(t.Context(), server, f.Options, f.Pacing, quiet)
	require.NoError(t, err)
	return result
}

func fake(t *testing.T, opts ...kfake.Opt) (*kfake.Cluster, target.Target) {
	cluster, err := kfake.NewCluster(opts...)
	require.NoError(t, err)
	t.Cleanup(cluster.Close)
	return cluster, target.Target{Addr: cluster.ListenAddrs()[0]}
}

func admin(t *testing.T, server target.Target) *kadm.Client {
	client, err := kgo.NewClient(server.ClientOptions()...)
	require.NoError(t, err)
	t.Cleanup(client.Close)
	return kadm.NewClient(client)
}

// heartbeats serves a script, which is given each Heartbeat's number. The first is the tester's sample.
func heartbeats(t *testing.T, script func(n int64, c *handlers.Call, resp *kmsg.HeartbeatResponse) error) target.Target {
	var count atomic.Int64
	return target.Target{Addr: planestest.Start(t, handlers.NewMux(handlers.Typed(0, 4,
		func(_ context.Context, c *handlers.Call, _ *kmsg.HeartbeatRequest, resp *kmsg.HeartbeatResponse) error {
			return script(count.Add(1), c, resp)
		}))).Bootstrap()}
}

func stall(c *handlers.Call, d time.Duration) {
	c.Delay(d, func(context.Context, handlers.WakeReason) error { return nil })
}

func TestEveryWorkloadOverTLSAndSASL(t *testing.T) {
	t.Parallel()
	ca := testcert.NewCA(t)
	_, server := fake(t, kfake.TLS(ca.ServerConfig(t)), kfake.EnableSASL(), kfake.Superuser("PLAIN", "alice", "secret"))
	server.TLS = ca.ClientConfig()
	server.SASL = plain.Auth{User: "alice", Pass: "secret"}.AsMechanism()

	for _, args := range []string{"small --in-flight=4", "produce --in-flight=4", "fetch --in-flight=2 --fetch-bytes=30000", "end-to-end", "churn", "idle --idle-connections=5"} {
		for _, rate := range []string{"0", "200"} {
			result := run(t, server, "-r "+rate+" -w "+args)
			step := result.Steps[0]
			require.Zero(t, result.Errors(), "%s: %v", args, step.ErrorsByCause)
			require.Positive(t, step.Requests, args)
			require.Equal(t, result.Options.Workload.usesTopic(), step.Records > 0, args)
			require.Equal(t, 100*step.Records, step.Bytes, args)
			if rate != "0" {
				require.EqualValues(t, 10, step.Requests+step.Unsent, args)
			}
		}
	}
	topics, err := admin(t, server).ListTopics(t.Context())
	require.NoError(t, err)
	require.Empty(t, topics)
}

func TestCountsAreWhatTheServerHolds(t *testing.T) {
	t.Parallel()
	_, server := fake(t)
	for _, workload := range []string{"produce", "end-to-end", "produce --acks=0 -r 2000", "end-to-end --acks=0 -r 2000"} {
		test, err := Open(t.Context(), server, parse(t, "-c 3 --partitions=7 --in-flight=3 -w "+workload).Options)
		require.NoError(t, err)
		step, err := test.Run(t.Context(), 0, 50*time.Millisecond, nil)
		require.NoError(t, err)
		ends, err := admin(t, server).ListEndOffsets(t.Context(), test.topic.name)
		require.NoError(t, err)
		var stored int64
		ends.Each(func(end kadm.ListedOffset) { stored += end.Offset })
		require.Equal(t, stored, step.Records, workload)
		require.NoError(t, test.Close())
	}
}

func TestAFixedRateShowsAStall(t *testing.T) {
	t.Parallel()
	server := heartbeats(t, func(n int64, c *handlers.Call, _ *kmsg.HeartbeatResponse) error {
		if n == 2 {
			stall(c, 400*time.Millisecond)
		}
		return nil
	})
	// One request is slow. All the others were due during it, and could not even be sent.
	step := run(t, server, "--request=heartbeat -c 1 -r 1000 -d 100ms").Steps[0]
	require.EqualValues(t, 100, step.Requests+step.Unsent)
	require.Positive(t, step.Unsent)
	require.Greater(t, step.Latency.P50, 300*time.Millisecond)
	require.Greater(t, step.NetLatency.P50, 300*time.Millisecond, "a wait for the server is not the generator's lag")
}

func TestTheGeneratorsLagIsTakenOffTheNetLatency(t *testing.T) {
	server := heartbeats(t, func(int64, *handlers.Call, *kmsg.HeartbeatResponse) error { return nil })
	test, err := Open(t.Context(), server, parse(t, "--request=heartbeat -c 1").Options)
	require.NoError(t, err)
	defer func() { require.NoError(t, test.Close()) }()
	p, notes := test.lanes[0].(*pipeline), &notebook{tally: newTally()}
	l := p.link.Load()

	// A request that was due at 0 is held back until 1s, sent at 3s and answered at 7s.
	require.True(t, p.compose(l, &cursor{schedule: schedule{end: time.Minute, rate: 1, lanes: 1}}, notes, 3*time.Second, time.Second))
	_, err = l.Write(p.out)
	require.NoError(t, err)
	for p.pending.Len() > 0 {
		require.NoError(t, l.fill())
		require.NoError(t, p.receive(l, notes, 7*time.Second))
	}
	require.Equal(t, []time.Duration{7 * time.Second}, notes.latencies)
	require.Equal(t, []time.Duration{5 * time.Second}, notes.nets)
}

func TestErrorsAreCountedByCause(t *testing.T) {
	t.Parallel()
	server := heartbeats(t, func(n int64, c *handlers.Call, resp *kmsg.HeartbeatResponse) error {
		switch n {
		case 2:
			resp.ErrorCode = 1
		case 3:
			resp.ThrottleMillis = 1
		case 4:
			return errors.New("close the connection")
		case 5:
			stall(c, time.Minute)
		}
		return nil
	})
	step := run(t, server, "--request=heartbeat -c 1 -d 1s --timeout=500ms").Steps[0]
	require.Equal(t, map[string]int64{errChanged.Error(): 1, "connection closed by the server": 1, "no reply in time": 1}, step.ErrorsByCause)
	require.Equal(t, Counts{Requests: 1, Errors: 3, Throttled: 1}, step.Counts)
}

func TestADroppedIdleConnectionIsAnError(t *testing.T) {
	idle := make(chan *handlers.Conn, 1)
	server := heartbeats(t, func(n int64, c *handlers.Call, _ *kmsg.HeartbeatResponse) error {
		switch n {
		case 2:
			idle <- c.Conn()
		case 5:
			(<-idle).Close(errors.New("dropped"))
		}
		return nil
	})
	result := run(t, server, "--request=heartbeat -w idle --idle-connections=3")
	require.Equal(t, map[string]int64{"connection closed by the server": 1}, result.IdleErrors)
}

func TestWrongRecordsAreErrors(t *testing.T) {
	t.Parallel()
	good := records.Encode(records.New(kmsg.Record{Value: []byte("value")}))
	flipped := slices.Clone(good)
	flipped[len(flipped)-2]++
	for want, answer := range map[string]kmsg.FetchResponseTopicPartition{
		records.ErrCorrupt.Error():    {RecordBatches: flipped},
		errWrongOffset.Error():        {RecordBatches: slices.Concat(good, good)},
		errNoRecords.Error():          {RecordBatches: good[:20]},
		errWrongPartition.Error():     {Partition: 1, RecordBatches: good},
		kerr.OffsetOutOfRange.Message: {ErrorCode: kerr.OffsetOutOfRange.Code},
	} {
		cluster, server := fake(t, kfake.NumBrokers(1))
		cluster.ControlKey(kmsg.Fetch.Int16(), func(req kmsg.Request) (kmsg.Response, error, bool) {
			return &kmsg.FetchResponse{Version: req.GetVersion(), Topics: []kmsg.FetchResponseTopic{{
				Partitions: []kmsg.FetchResponseTopicPartition{answer},
			}}}, nil, true
		})
		require.Equal(t, map[string]int64{want: 1}, run(t, server, "-w fetch -c 1 --partitions=1").Steps[0].ErrorsByCause)
	}
}

func TestAcknowledgedRecordsMustBeReadable(t *testing.T) {
	t.Parallel()
	cluster, server := fake(t, kfake.NumBrokers(1))
	cluster.ControlKey(kmsg.Produce.Int16(), func(req kmsg.Request) (kmsg.Response, error, bool) {
		return &kmsg.ProduceResponse{Version: req.GetVersion(), Topics: []kmsg.ProduceResponseTopic{{
			Partitions: []kmsg.ProduceResponseTopicPartition{{}}, // offset 0, and nothing stored
		}}}, nil, true
	})
	step := run(t, server, "-w end-to-end -c 1 --partitions=1 -r 1 --timeout=700ms").Steps[0]
	require.Equal(t, map[string]int64{errNeverRead.Error(): 1}, step.ErrorsByCause)
}

func TestAnInterruptKeepsTheFiguresAndRemovesTheTopic(t *testing.T) {
	t.Parallel()
	_, server := fake(t)
	ctx, interrupt := context.WithCancel(t.Context())
	f := parse(t, "-w end-to-end -r 100 -d 1m")
	result, err := Run(ctx, server, f.Options, f.Pacing, func(string, time.Duration) func(Moment) {
		return func(m Moment) {
			if m.Rate > 0 {
				interrupt()
			}
		}
	})
	require.ErrorIs(t, err, context.Canceled)
	require.True(t, result.Interrupted)
	require.Positive(t, result.Steps[0].Requests)
	require.Zero(t, result.Errors())
	topics, err := admin(t, server).ListTopics(t.Context())
	require.NoError(t, err)
	require.Empty(t, topics)
}

func TestASweepStopsWhereLatencyBreaks(t *testing.T) {
	var rates []float64
	limit, err := Pacing{MaxP99: time.Second}.sweep(func(rate float64) (Step, error) {
		rates = append(rates, rate)
		return Step{TargetRate: rate, Rate: 12_345, Counts: Counts{Requests: 1}, Latency: Latency{P99: time.Duration(rate/3000) * 2 * time.Second}}, nil
	})
	require.NoError(t, err)
	require.Equal(t, []float64{0, 1200, 2400, 3600}, rates)
	require.Equal(t, "Latency held at 2.4k/s and broke at 3.6k/s: p99 was 2s, over 1s.", limit.String())
}

func TestWarnings(t *testing.T) {
	require.Empty(t, Step{GeneratorCPUs: 1}.warnings(4, false))
	require.Contains(t, Step{GeneratorCPUs: 3.8}.warnings(4, false)[0], "the generator is the bottleneck")
	late := Step{SendLag: Latency{P99: 3 * time.Millisecond}, Latency: Latency{P99: 4 * time.Millisecond}}
	require.Contains(t, late.warnings(4, false)[0], "sent late")
	late.Latency.P99 = time.Second
	require.Empty(t, late.warnings(4, false))
}

func TestThePageIsSelfContained(t *testing.T) {
	step := Step{
		TargetRate: 10, Rate: 10, Elapsed: time.Second, Latency: Latency{P50: 1000, P99: 2000},
		Curve: []Percentile{{50, 1000}, {99, 2000}}, Timeline: []Moment{{At: time.Second, Rate: 10, P50: 1000}},
		ErrorsByCause: map[string]int64{"<script>": 1},
	}
	for pictures, steps := range map[int][]Step{4: {step, step}, 0: {{Elapsed: time.Second}}} {
		var page strings.Builder
		require.NoError(t, Result{Steps: steps}.WriteHTML(&page))
		require.Equal(t, pictures, strings.Count(page.String(), ` src="data:image/svg`))
		require.NotRegexp(t, `<script|<link|https?:`, page.String())
	}
}

func TestLimits(t *testing.T) {
	for args, want := range map[string]string{
		"-c 0":                              "--connections must be from 1 to 100000",
		"-w churn --in-flight=2":            "must be 1 for churn",
		"-w end-to-end --record-bytes=7":    "--record-bytes must be from 8",
		"-w produce --record-bytes=1000000": "a batch of over 64 MiB",
		"-w fetch -c 5000":                  "over 2 GiB of buffers",
		"-r NaN":                            "--rate must be from",
		"-d 0":                              "--duration must be from",
	} {
		f := parse(t, args)
		require.ErrorContains(t, errors.Join(f.Options.Check(), f.Pacing.Check()), want, args)
	}
}
