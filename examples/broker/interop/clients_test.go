package interop

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/reference"
)

type client struct {
	name    string
	codecs  []string
	command func(s *session, command, argument string) []string

	fetchSessions bool // it uses them by default
	transactions  bool
	newProtocol   bool // it has KIP-848's groups
	quickStart    bool // a process costs next to nothing

	// thorough clients also run through the proxy, and write through a failover.
	thorough bool
}

var allCodecs = []string{"none", "gzip", "snappy", "lz4", "zstd"}

// jvm is the command for a class, with the jars that a directory's pom.xml lists and those that run.sh adds.
func jvm(pomDir, class string) []string {
	return []string{
		"java", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xmx256m",
		"-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
		"-cp", tools + ":" + tools + "/jars/*:" + pomDir + "/target/lib/*", class,
	}
}

var (
	java   = program(jvm(kafkaDir, "Client")...)
	python = program(filepath.Join(tools, "python/bin/python"), "clients/python/client.py")
	golang = program(filepath.Join(tools, "golang"))
)

var clients = []client{
	{
		name: "java", codecs: allCodecs, command: java,
		fetchSessions: true, thorough: true, transactions: true, newProtocol: true,
	},
	{name: "kcat", codecs: allCodecs, command: kcat, quickStart: true, transactions: true},
	{
		name: "confluent-kafka", codecs: allCodecs, command: python,
		thorough: true, transactions: true, newProtocol: true,
	},
	{name: "kafka-python", codecs: allCodecs, command: python, fetchSessions: true, transactions: true},
	{name: "aiokafka", codecs: allCodecs, command: python, transactions: true},
	{
		name: "kafkajs", codecs: []string{"none", "gzip"}, command: program("node", "clients/node/client.js"),
		transactions: true,
	},
	{
		name: "franz-go", codecs: allCodecs, command: golang,
		quickStart: true, fetchSessions: true, thorough: true, transactions: true, newProtocol: true,
	},
	{name: "sarama", codecs: allCodecs, command: golang, quickStart: true, transactions: true},
	{name: "kafka-go", codecs: allCodecs, command: golang, quickStart: true},
}

func TestTheReferenceListsTheseClients(t *testing.T) {
	read := func(paths ...string) (text string) {
		for _, path := range paths {
			content, err := os.ReadFile(path)
			require.NoError(t, err)
			text += string(content)
		}
		return text
	}
	kcatVersion, err := exec.CommandContext(t.Context(), "kcat", "-V").Output()
	require.NoError(t, err)
	pins := read("go.mod", "clients/python/requirements.txt", "clients/node/package.json") +
		strings.Replace(read(kafkaDir+"/pom.xml"), "<kafka.version>", "java ", 1) + strings.Replace(string(kcatVersion), "Version", "kcat", 1)
	table := "| Client | Version | Also tested with |\n|---|---|---|\n"
	for _, c := range clients {
		version := regexp.MustCompile(c.name + `[ v=":]+(\d+\.\d+\.\d+)`).FindStringSubmatch(pins)
		require.NotNil(t, version, c.name)
		table += fmt.Sprintf("| %s | %s | %s |\n", c.name, version[1], strings.Join(c.features(), ", "))
	}
	reference.Check(t, "compatibility.md", "## Clients", table)
}

func (c client) features() []string {
	features := slices.Clone(c.codecs[1:])
	if slices.Equal(c.codecs, allCodecs) {
		features = []string{"every codec"}
	}
	for _, feature := range []struct {
		name string
		has  bool
	}{
		{"transactions", c.transactions}, {"fetch sessions", c.fetchSessions}, {"KIP-848", c.newProtocol},
		{"the proxy, writing during failover", c.thorough},
	} {
		if feature.has {
			features = append(features, feature.name)
		}
	}
	return features
}

func those(wanted func(client) bool) []client {
	return slices.DeleteFunc(slices.Clone(clients), func(c client) bool { return !wanted(c) })
}

func named(names ...string) []client {
	return those(func(c client) bool { return slices.Contains(names, c.name) })
}

func thorough() []client { return those(func(c client) bool { return c.thorough }) }

// someCodecs is for servers other than the broker. Each codec costs a process, so in a short run a slow client
// tries only its newest, which it would be the first to withhold from a server that seems old.
func (c client) someCodecs() []string {
	if full || c.quickStart {
		return c.codecs
	}
	return c.codecs[len(c.codecs)-1:]
}

func eachClient(t *testing.T, chosen []client, test func(*testing.T, client)) {
	t.Parallel()
	inParallel(t, chosen, test)
}

// inParallel is eachClient for a test that has already called Parallel.
func inParallel(t *testing.T, chosen []client, test func(*testing.T, client)) {
	for _, c := range chosen {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			test(t, c)
		})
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
	case "transact": // all its input is records, which it commits at the end unless it has had a signal
		args = append(args, "-X", "transactional.id="+argument, "-m", "120")
		return append(args, "-P", "-t", s.topic, "-K:", "-H", "codec=none")
	case "consume":
		return append(args, "-u", "-f", "%p %k:%s %h\n", "-X", "auto.offset.reset=earliest", "-G", argument, s.topic)
	case "read":
		const each = `for p in $0; do "$@" -p "$p" || exit; done`
		args = append(args, "-u", "-f", "%p %k:%s %h\n", "-X", "fetch.wait.max.ms=10", "-C", "-e", "-q", "-t", s.topic)
		return append([]string{"sh", "-c", each, strings.ReplaceAll(argument, ",", " ")}, args...)
	}
	return []string{filepath.Join(tools, "golang"), "franz-go", s.addr, command, s.topic, argument} // kcat cannot create a topic
}
