// Package docs_test keeps the manual true to the code.
package docs_test

import (
	"bufio"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
)

func read(t *testing.T, path string) string {
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(content)
}

func pages(t *testing.T) []string {
	paths, err := filepath.Glob("*.md")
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

func TestTheGuidesServerTakesRecords(t *testing.T) {
	programs, _ := goBlocks(t, "guide.md")
	sink := exec.CommandContext(t.Context(), build(t, programs[0]), "--listen", "127.0.0.1:0")
	output, err := sink.StdoutPipe()
	require.NoError(t, err)
	sink.Stderr = sink.Stdout
	require.NoError(t, sink.Start())
	lines := bufio.NewScanner(output)
	require.True(t, lines.Scan())
	_, addr, _ := strings.Cut(lines.Text(), "listening on ")

	client, err := kgo.NewClient(kgo.SeedBrokers(addr), kgo.DefaultProduceTopic("numbers"))
	require.NoError(t, err)
	require.NoError(t, client.ProduceSync(t.Context(), kgo.StringRecord("one"), kgo.StringRecord("two")).FirstErr())
	client.Close()
	for _, wanted := range []string{"numbers: one", "numbers: two"} {
		require.True(t, lines.Scan())
		assert.Equal(t, wanted, lines.Text())
	}
	require.NoError(t, sink.Process.Signal(os.Interrupt))
	require.NoError(t, sink.Wait())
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
