package differ

import "github.com/twmb/franz-go/pkg/kmsg"

var configMoves = []move{
	{kmsg.DescribeConfigs, 3, reads, (*sequence).describeConfigs},
	{kmsg.AlterConfigs, 1, writes, (*sequence).alterConfigs},
	{kmsg.IncrementalAlterConfigs, 3, writes, (*sequence).incrementalAlterConfigs},
	{kmsg.ListConfigResources, 1, reads, (*sequence).listConfigResources},
}

type (
	alteration = kmsg.IncrementalAlterConfigsRequestResource
	configOp   = kmsg.IncrementalAlterConfigsRequestResourceConfig
)

const groupResource kmsg.ConfigResourceType = 32

// No good value here makes a server delete or compact records while a sequence lasts. Every size leaves room for
// a marker, without which Kafka would never end a transaction.
var topicSettings = map[string]struct{ good, odd []string }{
	"cleanup.policy":                  {[]string{"compact", "delete", "compact,delete"}, []string{"", " delete , compact", "Compact", "delete,delete"}},
	"compression.type":                {[]string{"producer", "uncompressed", "gzip", "snappy", "lz4", "zstd"}, []string{"none", "GZIP"}},
	"compression.gzip.level":          {[]string{"1", "9", "-1"}, []string{"0", "10"}},
	"compression.zstd.level":          {[]string{"1", "-5"}, []string{"23"}},
	"max.message.bytes":               {[]string{"1000", "2000000"}, []string{"100", "-1", "2147483648"}},
	"message.timestamp.type":          {[]string{"LogAppendTime", "CreateTime"}, []string{"logappendtime"}},
	"message.timestamp.before.max.ms": {[]string{"86400000"}, []string{"0", "-1"}},
	"message.timestamp.after.max.ms":  {[]string{"0", "9223372036854775807"}, []string{"-1"}},
	"min.insync.replicas":             {[]string{"1", "2"}, []string{"0"}},
	"retention.ms":                    {[]string{"-1", "864000000"}, []string{"-2", " 864000000 ", "+864000000", "1e9"}},
	"retention.bytes":                 {[]string{"-1", "1000000000"}, []string{"-2", "0x10"}},
	"segment.bytes":                   {[]string{"1048576"}, []string{"1048575", "14"}},
	"segment.ms":                      {[]string{"864000000"}, []string{"0"}},
	"delete.retention.ms":             {[]string{"0", "1000"}, []string{"-1"}},
	"min.compaction.lag.ms":           {[]string{"0", "900000000"}, []string{"-1"}},
	"max.compaction.lag.ms":           {[]string{"864000000"}, []string{"0"}},
	"min.cleanable.dirty.ratio":       {[]string{"0.25", "1"}, []string{"1.5", ".5", "5e-1"}},
	"flush.messages":                  {[]string{"1", "1000"}, []string{"0"}},
	"flush.ms":                        {[]string{"0", "1000"}, []string{"-1"}},
	"preallocate":                     {[]string{"false"}, []string{"FALSE", "no"}},
	"unclean.leader.election.enable":  {[]string{"true", "false"}, []string{"True", "1"}},
}

func (s *sequence) topicSetting() configOp {
	name := pick(s, sortedKeys(topicSettings)...)
	if s.chance(40) { // those that change what a producer is told
		name = pick(s, "cleanup.policy", "compression.type", "max.message.bytes", "message.timestamp.type")
	}
	values := topicSettings[name]
	odd := new(pick(s, values.odd...))
	return configOp{Name: mostly(s, name, name, name, "unknown", ""), Value: mostly(s, new(pick(s, values.good...)), odd, odd, odd, new(""), nil)}
}

func (s *sequence) alteration() alteration {
	if s.consumers != nil && s.offers(kmsg.ConsumerGroupHeartbeat) && s.chance(15) {
		setting := pick(s,
			configOp{Name: "consumer.session.timeout.ms", Value: new(mostly(s, "60000", "1", "x"))},
			configOp{Name: "consumer.heartbeat.interval.ms", Value: new(mostly(s, "6000", "0", "60000"))})
		return alteration{ResourceType: groupResource, ResourceName: s.consumers.name, Configs: []configOp{setting}}
	}
	return alteration{ResourceType: s.resourceType(), ResourceName: s.topic().name, Configs: some(s, s.topicSetting)}
}

// resourceType is never that of a broker, whose settings are not the sequence's own.
func (s *sequence) resourceType() kmsg.ConfigResourceType {
	const topic = kmsg.ConfigResourceTypeTopic
	return mostly(s, topic, topic, topic, 0, 99)
}

func (s *sequence) incrementalAlterConfigs() {
	req := &kmsg.IncrementalAlterConfigsRequest{Version: s.version(kmsg.IncrementalAlterConfigs), ValidateOnly: s.chance(20)}
	req.Resources = some(s, func() alteration {
		a := s.alteration()
		for i, c := range a.Configs {
			a.Configs[i].Op = mostly(s, pick[kmsg.IncrementalAlterConfigOp](s, 0, 0, 0, 1), 2, 3, 4)
			if c.Name == "cleanup.policy" {
				a.Configs[i].Op = kmsg.IncrementalAlterConfigOp(s.IntN(4))
			}
		}
		return a
	})
	send(s, req)
	s.settle()
}

func (s *sequence) alterConfigs() {
	req := &kmsg.AlterConfigsRequest{Version: s.version(kmsg.AlterConfigs), ValidateOnly: s.chance(20)}
	for _, a := range some(s, s.alteration) {
		resource := kmsg.AlterConfigsRequestResource{ResourceType: a.ResourceType, ResourceName: a.ResourceName}
		for _, c := range a.Configs {
			resource.Configs = append(resource.Configs, kmsg.AlterConfigsRequestResourceConfig{Name: c.Name, Value: c.Value})
		}
		req.Resources = append(req.Resources, resource)
	}
	send(s, req)
	s.settle()
}

func (s *sequence) describeConfigs() {
	req := &kmsg.DescribeConfigsRequest{Version: s.version(kmsg.DescribeConfigs), IncludeSynonyms: s.chance(50), IncludeDocumentation: s.chance(30)}
	req.Resources = some(s, func() kmsg.DescribeConfigsRequestResource {
		a := s.alteration()
		resource := kmsg.DescribeConfigsRequestResource{ResourceType: a.ResourceType, ResourceName: a.ResourceName}
		if a.ResourceType == groupResource || s.chance(50) {
			resource.ConfigNames = []string{}
			for _, c := range a.Configs {
				resource.ConfigNames = append(resource.ConfigNames, c.Name)
			}
		}
		return resource
	})
	send(s, req)
}

func (s *sequence) listConfigResources() {
	types := some(s, func() int8 { return mostly(s, pick[int8](s, 2, 32), 4, 8, 16, 0, 99) })
	send(s, &kmsg.ListConfigResourcesRequest{Version: s.version(kmsg.ListConfigResources), ResourceTypes: types})
}
