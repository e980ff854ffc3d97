package policy

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

const (
	maxFileBytes = 1 << 20

	everyTopic = "*"
)

var topicPrefix = regexp.MustCompile(`^[a-zA-Z0-9._-]{1,249}$`)

// Rules lists, by principal, the prefixes of the topics that it may use.
type Rules map[string][]string

// Load reads rules from a YAML file.
func Load(path string) (Rules, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, maxFileBytes+1))
	if err != nil {
		return nil, err
	}
	rules, err := parse(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return rules, nil
}

func parse(text []byte) (Rules, error) {
	const example = `each line should look like "alice: [orders., shared.]"`
	if len(text) > maxFileBytes {
		return nil, fmt.Errorf("the file is longer than the limit of %d bytes", maxFileBytes)
	}
	var rules, more Rules
	documents := yaml.NewDecoder(bytes.NewReader(text))
	if err := documents.Decode(&rules); err != nil && !errors.Is(err, io.EOF) {
		return nil, fmt.Errorf("%s: %w", example, err)
	}
	if len(rules) == 0 {
		return nil, fmt.Errorf("the file names no principal; %s", example)
	}
	if !errors.Is(documents.Decode(&more), io.EOF) {
		return nil, errors.New(`the file holds more than one YAML document; remove the "---" between them`)
	}
	for principal, prefixes := range rules {
		if principal == "*" || strings.HasPrefix(principal, "User:") {
			return nil, fmt.Errorf(`principal %q: give one exact name, without "User:"`, principal)
		}
		for _, prefix := range prefixes {
			if prefix != everyTopic && !topicPrefix.MatchString(prefix) {
				return nil, fmt.Errorf(`principal %q: %q cannot start a topic's name; `+
					`use 1 to 249 of a-z A-Z 0-9 . _ -, or "*" alone for every topic`, principal, prefix)
			}
		}
	}
	return rules, nil
}

func covers(prefixes []string, topic string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool {
		return prefix == everyTopic || strings.HasPrefix(topic, prefix)
	})
}
