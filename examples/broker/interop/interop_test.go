package interop

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/sluice/sluice/examples/broker/internal/testkit/clustertest"
	"github.com/sluice/sluice/internal/batchtest"
	"github.com/sluice/sluice/internal/testcert"
	"github.com/sluice/sluice/protocol/records"
)

var oneNode, threeNodes = []int32{1}, []int32{1, 2, 3}

func (s *session) create() { s.start("create", strconv.Itoa(partitions)).finish() }

// roundTrip writes with each codec and reads it all in a group.
func (s *session) roundTrip(codecs ...string) {
	var sent []string
	for _, codec := range codecs {
		sent = append(sent, s.produce(codec)...)
	}
	consumer := s.start("consume", s.name)
	consumer.expect(sent)
	require.Empty(s.t, consumer.stop())
}

// requireCodecs is needed because a client that thinks a server too old for a codec silently sends plain batches.
func (s *session) requireCodecs(codecs []string, stored func(partition int32) []byte) {
	found := map[string]bool{}
	for partition := range int32(partitions) {
		for b := range records.Batches(stored(partition)) {
			asked := string(batchtest.Decode(s.t, b)[0].Headers[0].Value)
			found[asked] = found[asked] || asked == b.Codec().String()
		}
	}
	for _, codec := range codecs {
		require.True(s.t, found[codec], "nothing is stored as %s", codec)
	}
}

func TestProduceConsumeAndResume(t *testing.T) {
	eachClient(t, clients, func(t *testing.T, c client) {
		node := startCluster(t, oneNode).Node(1)
		s := c.at(t, node.Advertised)
		s.create()
		s.roundTrip(c.codecs...)
		s.requireCodecs(c.codecs, func(partition int32) []byte { return node.Stored(s.topic, partition) })

		clustertest.Kill(node)
		node.Start()
		node.AwaitReady()
		s.roundTrip("none") // and sees none of the earlier records
	})
}

func TestTwoMembersRebalance(t *testing.T) {
	eachClient(t, clients, func(t *testing.T, c client) {
		s := c.at(t, startCluster(t, oneNode).Node(1).Advertised)
		s.create()
		s.rebalance()
	})
}

// rebalance has a second member join and the first leave. They must see no record that the group has read before.
func (s *session) rebalance() {
	t, observer := s.t, admin(s.t, s.addr)
	sharesOf := classicShares
	if slices.Contains(s.env, newProtocol) {
		sharesOf = newProtocolShares
	}
	awaitShares := func(want ...int) {
		require.EventuallyWithT(t, func(c *assert.CollectT) {
			shares, err := sharesOf(t.Context(), observer, s.name)
			require.NoError(c, err)
			assert.Equal(c, want, shares, "the members' partitions")
		}, 2*time.Minute, 20*time.Millisecond)
	}
	first := s.start("consume", s.name)
	awaitShares(partitions)
	second := s.start("consume", s.name)
	awaitShares(partitions/2, partitions/2)

	sent, got := s.produce("none"), []string(nil)
	readers := map[string]*process{}
	for range sent {
		var line string
		var reader *process
		select {
		case line = <-first.lines:
			reader = first
		case line = <-second.lines:
			reader = second
		}
		require.NotEmpty(t, line, "a consumer ended early")
		partition, record, _ := strings.Cut(line, " ")
		require.True(t, readers[partition] == nil || readers[partition] == reader, "both members read partition %s", partition)
		readers[partition], got = reader, append(got, record)
	}
	require.ElementsMatch(t, sent, got)
	require.Len(t, readers, partitions)

	require.Empty(t, first.stop())
	awaitShares(partitions)
	second.expect(s.produce("none"))
	require.Empty(t, second.stop())
}

// classicShares returns how many partitions each member has.
func classicShares(ctx context.Context, observer *kadm.Client, group string) (shares []int, _ error) {
	groups, err := observer.DescribeGroups(ctx, group)
	for _, m := range groups[group].Members {
		if assigned, ok := m.Assigned.AsConsumer(); ok && len(assigned.Topics) == 1 {
			shares = append(shares, len(assigned.Topics[0].Partitions))
		}
	}
	return shares, err
}

func TestLogInOverTLS(t *testing.T) {
	eachClient(t, clients, func(t *testing.T, c client) {
		ca, users := testcert.NewCA(t), filepath.Join(t.TempDir(), "users.properties")
		require.NoError(t, os.WriteFile(users, []byte("app=secret\n"), 0o600))
		addr := serve(t, "broker", "--data-dir", t.TempDir(), "--listen", "127.0.0.1:0", "--control-listen", "127.0.0.1:0", "--metrics-listen", "127.0.0.1:0",
			"--override", "security.protocol=SASL_SSL", "--override", "ssl.keystore.location="+ca.Server(t).Keystore,
			"--override", "sasl.enabled.mechanisms=SCRAM-SHA-512", "--override", "sasl.users.file="+users)
		s := c.at(t, addr, "CA_FILE="+ca.CertFile, "SASL_USER=app", "SASL_PASSWORD=secret")
		s.create()
		s.roundTrip("gzip")
	})
}

func TestThroughTheProxy(t *testing.T) {
	eachClient(t, thorough(), func(t *testing.T, c client) {
		upstream := strings.Join(startCluster(t, threeNodes).Bootstrap(), ",")
		s := c.at(t, serve(t, "proxy", "--listen", "127.0.0.1:0", "--upstream", upstream))
		s.create()
		s.roundTrip("zstd")
		s.roundTrip("none")
	})
}

func TestUnsupportedFeaturesFailClearly(t *testing.T) {
	features := map[string][]string{
		"java":            {"transactions", "acls", "share-groups"},
		"confluent-kafka": {"transactions"},
	}
	t.Parallel()
	addr := startCluster(t, oneNode, "feature.level.max=1").Node(1).Advertised
	for _, c := range clients {
		for _, feature := range features[c.name] {
			t.Run(c.name+"/"+feature, func(t *testing.T) {
				p := c.at(t, addr).start("attempt", feature)
				_, err := p.wait()
				require.Error(t, err)
				assert.Regexp(t, `(?i)unsupported|not supported|does not support|SecurityDisabled`, p.errors.String())
				assert.NotRegexp(t, `(?i)timed? ?out`, p.errors.String())
			})
		}
	}
}
