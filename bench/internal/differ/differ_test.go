package differ

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/bench/internal/target"
	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/handlers/acl"
	"github.com/sluice/sluice/handlers/groups"
	"github.com/sluice/sluice/handlers/logs"
	"github.com/sluice/sluice/planes/planestest"
)

func memoryStore(t *testing.T, middleware ...handlers.Middleware) target.Target {
	endpoint, err := logs.Open(t.Context(), new(logs.Memory), logs.Options{
		TopicDefaults: map[string]string{"file.delete.delay.ms": "100"}, // as package brokers gives Kafka
		ACLs:          &acl.Policy{SuperUsers: []string{"User:ANONYMOUS"}},
		Groups:        groups.Limits{Consumer: groups.ConsumerLimits{Assignment: groups.Span{Default: -1}}},
	})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, endpoint.Close(context.WithoutCancel(t.Context()))) })
	mux := handlers.NewMux(endpoint.Routes()...)
	mux.Use(middleware...)
	return target.Target{Addr: planestest.Start(t, mux).Bootstrap()}
}

func compare(t *testing.T, reference, subject target.Target, opts Options) (_ *Report, text string) {
	opts.Timeout = time.Minute
	report, err := Run(t.Context(), reference, subject, opts, func(int) {})
	require.NoError(t, err)
	var printed strings.Builder
	require.NoError(t, report.WriteText(&printed))
	return report, printed.String()
}

func TestTwinsAgreeAndAreLeftClean(t *testing.T) {
	t.Parallel()
	twins := pair[target.Target]{memoryStore(t), memoryStore(t)}
	report, text := compare(t, twins[0], twins[1], Options{Seed: 1, Requests: 1})
	require.NoError(t, report.Err(), text)
	for _, api := range []string{"Produce", "Fetch", "SyncGroup", "ConsumerGroupHeartbeat", "EndTxn", "TxnOffsetCommit"} {
		assert.Greater(t, 3*report.APIs[api].Succeeded, report.APIs[api].Sent, "too few reach a deep state:\n%s", text)
	}
	for _, req := range []kmsg.Request{
		&kmsg.MetadataRequest{Version: 1}, &kmsg.ListGroupsRequest{}, &kmsg.ListConfigResourcesRequest{Version: 1},
		&kmsg.DescribeClientQuotasRequest{}, &kmsg.DescribeUserSCRAMCredentialsRequest{},
		&kmsg.DescribeACLsRequest{Version: 1, ResourceType: 1, ResourcePatternType: 1, Operation: 1, PermissionType: 1},
	} {
		resp, err := twins[1].Ask(t.Context(), twins[1].Addr, req)
		require.NoError(t, err)
		assert.NotContains(t, fmt.Sprintf("%q", resp.AppendTo(nil)), "sluice-conform", apiName(req))
	}
}

func plant(resp kmsg.Response) {
	switch resp := resp.(type) {
	case *kmsg.HeartbeatResponse:
		if resp.ErrorCode == 0 {
			resp.ErrorCode = kerr.RebalanceInProgress.Code
		}
	case *kmsg.DescribeClusterResponse:
		resp.ControllerID = 7
	case *kmsg.ListOffsetsResponse:
		for _, t := range resp.Topics {
			for i := range t.Partitions {
				t.Partitions[i].LeaderEpoch++
			}
		}
	case *kmsg.DescribeTransactionsResponse:
		for i := range resp.TransactionStates {
			resp.TransactionStates[i].ProducerID += 1000
		}
	}
}

func TestPlantedDifferencesAreCaughtAndReplayed(t *testing.T) {
	t.Parallel()
	honest, altered := memoryStore(t), memoryStore(t, func(next handlers.Handler) handlers.Handler {
		return func(ctx context.Context, c *handlers.Call) error {
			c.BeforeReply(func() error {
				plant(c.Response())
				return nil
			})
			return next(ctx, c)
		}
	})
	report, text := compare(t, honest, altered, Options{Seed: 2, Requests: 1})
	require.Error(t, report.Err())
	const code = "Heartbeat ErrorCode: 0 or REBALANCE_IN_PROGRESS (27)"
	require.Subset(t, sortedKeys(report.Differences), []string{
		code, "DescribeCluster ControllerID", "ListOffsets Topics.Partitions.LeaderEpoch", "DescribeTransactions TransactionStates: missing",
	}, text)

	first := report.Differences[code]
	assert.Contains(t, text, fmt.Sprint("replay: --seed 2 --sequence ", first.Sequence))
	var trace strings.Builder
	again, _ := compare(t, honest, altered, Options{Seed: 2, Requests: 1, Sequence: first.Sequence, Trace: &trace})
	assert.Equal(t, first.Step, again.Differences[code].Step)
	assert.Contains(t, trace.String(), fmt.Sprintf("\n%d Heartbeat v", first.Step))
}

func TestAVersionThatIsNeverSentFailsTheRun(t *testing.T) {
	report := newReport(1)
	report.count(&kmsg.HeartbeatRequest{Version: 1}, nil)
	report.noteUnsent(target.Versions{kmsg.Heartbeat: {Min: 1, Max: 2}, kmsg.ShareFetch: {Min: 1, Max: 1}})
	assert.ErrorContains(t, report.Err(), ": Heartbeat v2, ShareFetch v1")
}
