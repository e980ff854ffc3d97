package policy

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestRulesAsPeopleWriteThem(t *testing.T) {
	rules, err := parse([]byte("\ufeff# who may use what\r\nalice: [orders., 2024]\r\nCN=billing,O=Example:\r\n  - \"*\"\r\nnobody:\r\n"))
	require.NoError(t, err)
	assert.Equal(t, Rules{"alice": {"orders.", "2024"}, "CN=billing,O=Example": {"*"}, "nobody": nil}, rules)
	assert.True(t, covers(rules["alice"], "orders.eu"))
	assert.False(t, covers(rules["alice"], "orders"))
	assert.True(t, covers(rules["CN=billing,O=Example"], "anything"))
	assert.False(t, covers(rules["stranger"], "anything"))
}

func TestBadRulesAreExplained(t *testing.T) {
	for text, want := range map[string]string{
		"":                                  "names no principal",
		"alice=orders.":                     "should look like",
		"alice: [a]\nalice: [b]":            "already defined",
		"alice: [a]\n---\nbob: [b]":         "more than one YAML document",
		"alice: [orders.*]":                 `"orders.*" cannot start a topic's name`,
		`alice: [""]`:                       `"" cannot start a topic's name`,
		"User:alice: [a]":                   `without "User:"`,
		strings.Repeat("#", maxFileBytes+1): "longer than the limit",
	} {
		_, err := parse([]byte(text))
		assert.ErrorContains(t, err, want)
	}
}

func FuzzRules(f *testing.F) {
	f.Add([]byte("alice: [orders., \"*\"]\nbob:\n"))
	f.Add([]byte("alice: &own [a, ~]\nbob: *own\n"))
	f.Fuzz(func(t *testing.T, text []byte) {
		rules, err := parse(text)
		if err != nil {
			return
		}
		require.NotEmpty(t, rules)
		for _, prefixes := range rules {
			assert.Equal(t, slices.Contains(prefixes, everyTopic), covers(prefixes, ""), `only "*" covers every topic`)
		}
	})
}
