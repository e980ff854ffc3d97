// Package docs_test keeps the manual true to the code.
package docs_test

import (
	"bufio"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sluice/sluice/internal/proxytest"
	"github.com/sluice/sluice/protocol/records"
)

func read(t *testing.T, path string) string {
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(content)
}

func pages(t *testing.T) []string {
	paths, err := filepath.Glob("*/*.md")
	require.NoError(t, err)
	return append(paths, "../README.md")
}

func goBlocks(t *testing.T, page string) (programs, excerpts []string) {
	for _, match := range regexp.MustCompile("(?s)```go\n(.*?)```").FindAllStringSubmatch(read(t, page), -1) {
		if strings.HasPrefix(match[1], "package main") {
			programs = append(programs, match[1])
		} else {
			excerpts = append(excerpts, strings.Split(match[1], "\n\n")...)
		}
	}
	return programs, excerpts
}

func build(t *testing.T, program string) (binary string) {
	source := filepath.Join(t.TempDir(), "main.go")
	require.NoError(t, os.WriteFile(source, []byte(program), 0o600))
	binary = strings.TrimSuffix(source, ".go")
	output, err := exec.CommandContext(t.Context(), "go", "build", "-o", binary, source).CombinedOutput()
	require.NoError(t, err, "%s", output)
	return binary
}

// A block is a whole program, or each of its paragraphs is quoted from a file that the tests compile.
func TestGoBlocksCompile(t *testing.T) {
	words := func(code string) string { return strings.Join(strings.Fields(code), " ") }
	var compiled strings.Builder
	require.NoError(t, filepath.WalkDir("..", func(path string, _ fs.DirEntry, err error) error {
		if strings.HasSuffix(path, ".go") {
			compiled.WriteString(words(read(t, path)))
		}
		return err
	}))
	for _, page := range pages(t) {
		programs, excerpts := goBlocks(t, page)
		for _, program := range programs {
			build(t, program)
		}
		for _, excerpt := range excerpts {
			if !strings.Contains(compiled.String(), words(excerpt)) {
				t.Errorf("%s shows code that is in no Go file:\n%s", page, excerpt)
			}
		}
	}
}

// run starts a page's first program on a free port, and returns its address and the rest of its output.
func run(t *testing.T, page string) (addr string, lines *bufio.Scanner) {
	programs, _ := goBlocks(t, page)
	server := exec.CommandContext(t.Context(), build(t, strings.ReplaceAll(programs[0], "127.0.0.1:9092", "127.0.0.1:0")))
	output, err := server.StdoutPipe()
	require.NoError(t, err)
	server.Stderr = server.Stdout
	require.NoError(t, server.Start())
	t.Cleanup(func() { _ = server.Wait() }) // the context's end has killed it
	lines = bufio.NewScanner(output)
	require.True(t, lines.Scan())
	_, addr, found := strings.Cut(lines.Text(), "listening on ")
	require.True(t, found, lines.Text())
	return addr, lines
}

func connect(t *testing.T, addr string, options ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(addr), kgo.DefaultProduceTopic("numbers"))...)
	require.NoError(t, err)
	t.Cleanup(client.Close)
	return client
}

func TestTheReadmesServerServesAGroup(t *testing.T) {
	t.Parallel()
	addr, _ := run(t, "../README.md")
	for _, value := range []string{"one", "two"} { // the second member resumes where the first committed
		member := connect(t, addr, kgo.AllowAutoTopicCreation(), kgo.ConsumerGroup("readers"), kgo.ConsumeTopics("numbers"))
		require.NoError(t, member.ProduceSync(t.Context(), kgo.StringRecord(value)).FirstErr())
		fetches := member.PollFetches(t.Context())
		require.NoError(t, fetches.Err())
		require.Len(t, fetches.Records(), 1)
		assert.Equal(t, value, string(fetches.Records()[0].Value))
		require.NoError(t, member.CommitUncommittedOffsets(t.Context()))
		member.Close()
	}
}

func TestTheGuidesSinkTakesRecordsAndRefusesWhatItCannot(t *testing.T) {
	t.Parallel()
	addr, lines := run(t, "building/guide.md")
	client := connect(t, addr)
	batch, err := records.Build(records.Gzip, records.Record{Value: []byte("one of two batches")})
	require.NoError(t, err)
	req := proxytest.Write(-1, "numbers", 0, 1)
	req.Topics[0].Partitions[0].Records = slices.Concat(batch, batch)
	resp, err := req.RequestWith(t.Context(), client.SeedBrokers()[0])
	require.NoError(t, err)
	require.ErrorIs(t, kerr.ErrorForCode(resp.Topics[0].Partitions[0].ErrorCode), kerr.InvalidRecord)

	packer := connect(t, addr, kgo.ProducerBatchMaxBytes(2*records.MaxInflatedBytes),
		kgo.ProducerBatchCompression(kgo.ZstdCompression()))
	zeros := kgo.SliceRecord(make([]byte, records.MaxInflatedBytes+1))
	require.ErrorIs(t, packer.ProduceSync(t.Context(), zeros).FirstErr(), kerr.MessageTooLarge)

	require.NoError(t, client.ProduceSync(t.Context(), kgo.StringRecord("one"), kgo.StringRecord("two")).FirstErr())
	for _, wanted := range []string{`numbers: "one"`, `numbers: "two"`} {
		require.True(t, lines.Scan())
		assert.Equal(t, wanted, lines.Text())
	}
}

func TestTheShortExamplesStayShort(t *testing.T) {
	for _, path := range []string{"../examples/jsongate/main.go", "../examples/mask/main.go"} {
		assert.LessOrEqual(t, strings.Count(read(t, path), "\n"), 40, path)
	}
}

func TestLinksLeadSomewhereAndTheReadmeListsEveryPage(t *testing.T) {
	links, notInAnchors := regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`), regexp.MustCompile(`[^\w -]`)
	for _, page := range pages(t) {
		if page != "../README.md" && !strings.Contains(read(t, "../README.md"), "](docs/"+page+")") {
			t.Errorf("the README does not list %s", page)
		}
		for _, link := range links.FindAllStringSubmatch(read(t, page), -1) {
			target := page
			if link[1] != "" {
				target = filepath.Join(filepath.Dir(page), link[1])
			}
			if _, err := os.Stat(target); !assert.NoError(t, err, "a link in %s", page) || link[2] == "" {
				continue
			}
			var anchors []string
			for line := range strings.Lines(read(t, target)) {
				if strings.HasPrefix(line, "#") {
					anchors = append(anchors, strings.ReplaceAll(strings.TrimSpace(notInAnchors.ReplaceAllString(strings.ToLower(line), "")), " ", "-"))
				}
			}
			assert.Contains(t, anchors, link[2], "a link from %s to %s", page, target)
		}
	}
}
