// Package reference lets tests keep the lists and tables of docs/reference true to the code. A test renders what the
// code declares and calls [Check], which fails if the page differs, or rewrites it if the test is run with -update.
// `go generate ./docs` does that for every page.
package reference

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const columns = 120

var (
	update = flag.Bool("update", false, "rewrite the lists and tables of docs/reference")

	listOrTable = regexp.MustCompile(`(?m)^[-|] .*\n([-| ].*\n)*`)
	description = regexp.MustCompile(`fqName: "(\w+)", help: ("(?:[^"\\]|\\.)*").*variableLabels: (\{.*\})\}$`)
)

// Check compares want with the first list or table under a heading of a page, such as "## Topics" of "settings.md".
func Check(t *testing.T, page, heading, want string) {
	t.Helper()
	before, got, after := split(t, page, heading)
	if *update {
		require.NoError(t, os.WriteFile(path(t, page), []byte(before+want+after), 0o644))
		return
	}
	assert.Equal(t, want, got, "%q in docs/reference/%s is out of date: run go generate ./docs", heading, page)
}

// Read returns the first list or table under a heading.
func Read(t *testing.T, page, heading string) string {
	t.Helper()
	_, block, _ := split(t, page, heading)
	return block
}

func split(t *testing.T, page, heading string) (before, block, after string) {
	content, err := os.ReadFile(path(t, page))
	require.NoError(t, err)
	text := strings.ReplaceAll(string(content), "\r\n", "\n")
	_, rest, _ := strings.Cut(text, "\n"+heading+"\n")
	section, _, _ := strings.Cut(rest, "\n#")
	span := listOrTable.FindStringIndex(section)
	require.NotNil(t, span, "docs/reference/%s has no list or table under %q", page, heading)
	start := len(text) - len(rest)
	return text[:start+span[0]], section[span[0]:span[1]], text[start+span[1]:]
}

// path looks upwards from the test's package, which may be in a module of its own.
func path(t *testing.T, page string) string {
	dir, err := os.Getwd()
	require.NoError(t, err)
	for {
		candidate := filepath.Join(dir, "docs", "reference", page)
		if _, err := os.Stat(candidate); err == nil {
			return candidate
		}
		require.NotEqual(t, dir, filepath.Dir(dir), "there is no docs/reference/%s", page)
		dir = filepath.Dir(dir)
	}
}

// Item returns one item of a list, wrapped to the manual's width.
func Item(text string) string {
	var wrapped string
	line := "-"
	for word := range strings.FieldsSeq(text) {
		if len(line)+1+len(word) > columns {
			wrapped, line = wrapped+line+"\n", " "
		}
		line += " " + word
	}
	return wrapped + line + "\n"
}

// Series returns the item for a *prometheus.Desc, which shows its name, labels and help only as a string.
func Series(t *testing.T, desc fmt.Stringer) string {
	t.Helper()
	parts := description.FindStringSubmatch(desc.String())
	require.NotNil(t, parts, "cannot parse %s", desc)
	help, err := strconv.Unquote(parts[2])
	require.NoError(t, err)
	return Item("`" + parts[1] + strings.TrimPrefix(parts[3], "{}") + "`: " + help)
}
