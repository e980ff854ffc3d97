package logs_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers/logs"
	"github.com/sluice/sluice/handlers/logs/topicconfig"
	"github.com/sluice/sluice/protocol/records"
)

func TestATopicTakesEverySettingAtItsDefaultAndForgetsAnyOther(t *testing.T) {
	all := map[string]string{}
	for _, d := range topicconfig.Definitions() {
		all[d.Name] = d.Default
	}
	s := serveOrders(t, new(logs.Memory), logs.Options{}, all)
	altered, err := kadm.NewClient(s.client()).AlterTopicConfigs(t.Context(), []kadm.AlterConfig{
		{Op: kadm.DeleteConfig, Name: "message.downconversion.enable"},
		{Op: kadm.SetConfig, Name: "unclean.leader.election.enable", Value: new(" True")},
	}, orders)
	require.NoError(t, err)
	require.NoError(t, altered[0].Err)
	assert.Equal(t, "true", *s.describe("unclean.leader.election.enable").Value)
}

func (s server) describe(name string) kmsg.DescribeConfigsResponseResourceConfig {
	return ask[*kmsg.DescribeConfigsResponse](s, &kmsg.DescribeConfigsRequest{
		Version: 3, IncludeSynonyms: true, IncludeDocumentation: true,
		Resources: []kmsg.DescribeConfigsRequestResource{
			{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: orders, ConfigNames: []string{name}},
		},
	}).Resources[0].Configs[0]
}

func TestASettingIsDescribedWithItsTypeDocumentationAndSynonyms(t *testing.T) {
	const name = "max.message.bytes"
	s := serveOrders(t, new(logs.Memory), logs.Options{TopicDefaults: map[string]string{name: "2000"}}, map[string]string{name: "1000"})
	got := s.describe(name)
	assert.Equal(t, kmsg.ConfigTypeInt, got.ConfigType)
	assert.Contains(t, *got.Documentation, "largest batch")
	var synonyms []string
	for _, synonym := range got.ConfigSynonyms {
		synonyms = append(synonyms, fmt.Sprint(synonym.Name, "=", *synonym.Value, " ", synonym.Source))
	}
	assert.Equal(t, []string{
		"max.message.bytes=1000 DYNAMIC_TOPIC_CONFIG", "message.max.bytes=2000 STATIC_BROKER_CONFIG",
		"message.max.bytes=1048588 DEFAULT_CONFIG",
	}, synonyms)
}

func TestATopicStoresBatchesInItsOwnCodec(t *testing.T) {
	s := serveOrders(t, new(logs.Memory), logs.Options{}, map[string]string{"compression.type": "zstd"})
	value := strings.Repeat("x", 1000)
	s.mustProduce(plain(t, value))
	stored := records.Batch(ask[*kmsg.FetchResponse](s, fetchRequest(0)).Topics[0].Partitions[0].RecordBatches)
	assert.Equal(t, records.Zstd, stored.Codec())
	assert.Less(t, len(stored), len(value))
	assert.Equal(t, []string{value}, s.values(0))
}

func TestARefusalNamesTheRecordsAtFault(t *testing.T) {
	s := serveOrders(t, new(logs.Memory), logs.Options{}, map[string]string{"cleanup.policy": "compact"})
	now := time.Now().UnixMilli()
	good := records.Record{Key: []byte("a"), Timestamp: now}
	for want, bad := range map[*kerr.Error]records.Record{
		kerr.InvalidRecord:    {Timestamp: now},
		kerr.InvalidTimestamp: {Key: []byte("b"), Timestamp: now + (2 * time.Hour).Milliseconds()},
	} {
		batch, err := records.Build(records.None, good, bad, good, bad)
		require.NoError(t, err)
		req := produceRequest(0, batch, time.Minute)
		req.Version = 8
		got := ask[*kmsg.ProduceResponse](s, req).Topics[0].Partitions[0]
		assert.Equal(t, want.Code, got.ErrorCode)
		require.Len(t, got.ErrorRecords, 2)
		assert.Equal(t, []int32{1, 3}, []int32{got.ErrorRecords[0].RelativeOffset, got.ErrorRecords[1].RelativeOffset})
	}
}
