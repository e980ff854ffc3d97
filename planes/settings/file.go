package settings

import (
	"fmt"
	"io"
	"maps"
	"os"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/magiconair/properties"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	// maxFileBytes bounds the settings, the users and each PEM file.
	maxFileBytes = 1 << 20

	// maxEntries bounds a properties file, and so the time spent deriving SCRAM keys for its users.
	maxEntries = 10_000
)

// read returns the file's settings with the overrides on top.
func (o *Options) read() (map[string]string, error) {
	given := make(map[string]string)
	if o.File != "" {
		file, err := readProperties(o.File)
		if err != nil {
			return nil, fmt.Errorf("settings file %s: %w", o.File, err)
		}
		given = file.Map()
		o.resolveAliases(given)
	}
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

var (
	lineEnd    = regexp.MustCompile(`(?m)[\t\r\p{Zs}]+$`)
	lineNumber = regexp.MustCompile(`Line (\d+)`)
)

func readProperties(path string) (*properties.Properties, error) {
	text, err := readText(path)
	if err != nil {
		return nil, err
	}
	// The parser would keep spaces at the end of a value, and misreads a continued line that ends in CRLF.
	loader := properties.Loader{Encoding: properties.UTF8, DisableExpansion: true}
	file, err := loader.LoadBytes(lineEnd.ReplaceAll(text, nil))
	if err != nil { // which may quote a password
		return nil, fmt.Errorf(`%s is not name=value, or has a bad escape; write a backslash as \\`,
			strings.ToLower(lineNumber.FindString(err.Error())))
	}
	if file.Len() > maxEntries {
		return nil, fmt.Errorf("the file has %d entries; the limit is %d", file.Len(), maxEntries)
	}
	for i, name := range file.Keys() {
		if value, _ := file.Get(name); strings.ContainsAny(name+value, "\x00"+string(utf8.RuneError)) {
			return nil, fmt.Errorf("entry %d is not UTF-8 text", i+1)
		}
	}
	return file, nil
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
