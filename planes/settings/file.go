package settings

import (
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	// maxFileBytes bounds the settings, the users and each PEM file.
	maxFileBytes = 1 << 20

	// maxEntries bounds a properties file, and so the time spent deriving SCRAM keys for its users.
	maxEntries = 10_000
)

// load reads the file, lays the overrides on top and checks the result.
func (o *Options) load() (*Settings, error) {
	var entries []property
	if o.File != "" {
		var err error
		if entries, _, err = readProperties(o.File); err != nil {
			return nil, fmt.Errorf("settings file %s: %w", o.File, err)
		}
	}
	given, err := o.given(entries)
	if err != nil {
		return nil, err
	}
	s, err := build(*o, given)
	stray := slices.IndexFunc(entries, func(p property) bool { return p.endsInEscapedSpace })
	if stray < 0 {
		return s, err
	}
	note := fmt.Sprintf("entry %d of %s ends in a backslash and a space, which does not continue the line", stray+1, o.File)
	if err != nil {
		return nil, fmt.Errorf("%w; note that %s", err, note)
	}
	s.warn("%s", note)
	return s, nil
}

// valueOf drops even escaped spaces, as Kafka does, unless they may be what a program's own setting is for: a
// password, say, or a separator that is written \t.
func (o *Options) valueOf(entry property) string {
	trimmed := strings.TrimSpace(entry.value)
	i := slices.IndexFunc(o.Own, func(own Setting) bool { return own.isNamed(entry.name) })
	if trimmed == entry.value || i < 0 {
		return trimmed
	}
	if own := o.Own[i]; own.Secret || !entry.endsInEscapedSpace && (own.Check == nil || own.Check(entry.value) == nil) {
		return entry.value
	}
	return trimmed
}

func (o *Options) given(file []property) (map[string]string, error) {
	given := make(map[string]string)
	for _, entry := range file {
		given[entry.name] = o.valueOf(entry)
	}
	o.resolveAliases(given)
	overrides := make(map[string]string)
	for i, override := range o.Overrides {
		at := strings.Index(override, "=")
		if strings.HasPrefix(override, quotaPrefix) { // whose user may be CN=orders
			at = strings.LastIndex(override, "=")
		}
		if at < 1 {
			return nil, fmt.Errorf("override %d is not in the form name=value", i+1)
		}
		overrides[strings.TrimSpace(override[:at])] = strings.TrimSpace(override[at+1:])
	}
	o.resolveAliases(overrides)
	maps.Copy(given, overrides)
	return given, nil
}

// fileIsEmpty catches a file that is being rewritten, or whose export failed.
func (o *Options) fileIsEmpty() bool {
	info, err := os.Stat(o.File)
	return err == nil && info.Mode().IsRegular() && info.Size() == 0
}

func (o *Options) resolveAliases(values map[string]string) {
	for _, own := range o.Own {
		value, aliased := values[own.Alias]
		if own.Alias == "" || !aliased {
			continue
		}
		if _, named := values[own.Name]; !named {
			values[own.Name] = value
		}
		delete(values, own.Alias)
	}
}

// readProperties returns the file's entries in order, and the last value for each name.
func readProperties(path string) (entries []property, values map[string]string, err error) {
	text, err := readText(path)
	if err != nil {
		return nil, nil, err
	}
	if entries, err = parseProperties(string(text)); err != nil {
		return nil, nil, err
	}
	values = make(map[string]string)
	for _, entry := range entries {
		values[entry.name] = entry.value
	}
	if len(values) > maxEntries {
		return nil, nil, fmt.Errorf("the file has %d entries; the limit is %d", len(values), maxEntries)
	}
	return entries, values, nil
}

// readText returns a file's content as UTF-8, without a byte-order mark.
func readText(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), maxFileBytes+1))
	if len(text) > maxFileBytes {
		return nil, fmt.Errorf("the file is over the limit of %d bytes", maxFileBytes)
	}
	return text, err
}
