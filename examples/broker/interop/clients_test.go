package interop

import (
	"path/filepath"
	"strings"
	"testing"
)

type client struct {
	name    string
	codecs  []string
	command func(s *session, command, argument string) []string

	// thorough clients also run through the proxy and through a failover.
	thorough bool
}

var allCodecs = []string{"none", "gzip", "snappy", "lz4", "zstd"}

var (
	java = program("java", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xmx256m", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
		"-cp", tools+":"+kafkaDir+"/target/lib/*", "Client")
	python = program(filepath.Join(tools, "python/bin/python"), "clients/python/client.py")
	golang = program(filepath.Join(tools, "golang"))
)

var clients = []client{
	{name: "java", codecs: allCodecs, command: java, thorough: true},
	{name: "kcat", codecs: allCodecs, command: kcat},
	{name: "confluent-kafka", codecs: allCodecs, command: python, thorough: true},
	{name: "kafka-python", codecs: allCodecs, command: python},
	{name: "aiokafka", codecs: allCodecs, command: python},
	{name: "kafkajs", codecs: []string{"none", "gzip"}, command: program("node", "clients/node/client.js")},
	{name: "franz-go", codecs: allCodecs, command: golang, thorough: true},
	{name: "sarama", codecs: allCodecs, command: golang},
	{name: "kafka-go", codecs: allCodecs, command: golang},
}

func eachClient(t *testing.T, onlyThorough bool, test func(*testing.T, client)) {
	t.Parallel()
	for _, c := range clients {
		if c.thorough || !onlyThorough {
			t.Run(c.name, func(t *testing.T) {
				t.Parallel()
				test(t, c)
			})
		}
	}
}

func program(words ...string) func(*session, string, string) []string {
	return func(s *session, command, argument string) []string {
		return append(words[:len(words):len(words)], s.name, s.addr, command, s.topic, argument)
	}
}

func kcat(s *session, command, argument string) []string {
	args := []string{"kcat", "-b", s.addr, "-Z"}
	for _, variable := range s.env {
		name, value, _ := strings.Cut(variable, "=")
		args = append(args, "-X", map[string]string{"CA_FILE": "ssl.ca.location", "SASL_USER": "sasl.username", "SASL_PASSWORD": "sasl.password"}[name]+"="+value)
	}
	if s.env != nil {
		args = append(args, "-X", "security.protocol=SASL_SSL", "-X", "sasl.mechanism=SCRAM-SHA-512")
	}
	switch command {
	case "produce":
		return append(args, "-P", "-t", s.topic, "-K:", "-H", "codec="+argument, "-X", "compression.codec="+argument)
	case "consume":
		return append(args, "-u", "-f", "%p %k:%s %h\n", "-X", "auto.offset.reset=earliest", "-G", argument, s.topic)
	}
	return []string{filepath.Join(tools, "golang"), "franz-go", s.addr, command, s.topic, argument} // kcat cannot create a topic
}
