package topicconfig

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/protocol/records"
)

// maxListBytes has room to name four replicas of each partition of the largest topic.
const maxListBytes = 512 << 10

// values are those that a setting takes. The errors of read say what the value must be. The functions
// that make them take a nil set for a setting that has no effect.
type values struct {
	kind kmsg.ConfigType
	read func(p *parsed, value string) error
}

// Canonical returns a value as Kafka shows it, so that " +05" is "5" and "False" is "false". One that is
// not of its type only loses the spaces around it.
func Canonical(kind kmsg.ConfigType, value string) string {
	value = strings.TrimSpace(value)
	switch kind {
	case kmsg.ConfigTypeBoolean:
		if on, err := parseBoolean(value); err == nil {
			return strconv.FormatBool(on)
		}
	case kmsg.ConfigTypeShort, kmsg.ConfigTypeInt, kmsg.ConfigTypeLong:
		if n, err := strconv.ParseInt(value, 10, 64); err == nil {
			return strconv.FormatInt(n, 10)
		}
	case kmsg.ConfigTypeDouble:
		if x, err := parseDouble(value); err == nil {
			return formatDouble(x)
		}
	case kmsg.ConfigTypeList:
		seen := map[string]bool{}
		return strings.Join(slices.DeleteFunc(items(value), func(item string) bool {
			repeated := seen[item]
			seen[item] = true
			return repeated
		}), ",")
	default:
	}
	return value
}

func parseBoolean(value string) (bool, error) {
	switch strings.ToLower(strings.TrimSpace(value)) {
	case "true":
		return true, nil
	case "false":
		return false, nil
	}
	return false, errors.New("true or false")
}

// parseDouble allows the suffix of a Java literal, as Kafka does.
func parseDouble(value string) (float64, error) {
	value = strings.TrimSpace(value)
	if last := len(value) - 1; last > 0 && strings.ContainsAny(value[last:], "dDfF") {
		value = value[:last]
	}
	return strconv.ParseFloat(value, 64)
}

// formatDouble writes what Java's Double.toString does.
func formatDouble(x float64) string {
	format := byte('E')
	if size := math.Abs(x); size == 0 || size >= 1e-3 && size < 1e7 {
		format = 'f'
	}
	digits, exponent, scientific := strings.Cut(strconv.FormatFloat(x, format, -1, 64), "E")
	if !strings.Contains(digits, ".") {
		digits += ".0"
	}
	if power, err := strconv.Atoi(exponent); scientific && err == nil {
		return digits + "E" + strconv.Itoa(power)
	}
	return digits
}

func items(list string) (found []string) {
	for item := range strings.SplitSeq(list, ",") {
		if item = strings.TrimSpace(item); item != "" {
			found = append(found, item)
		}
	}
	return found
}

func integer(least, most int64, set func(*parsed, int64)) values {
	return values{kmsg.ConfigTypeInt, func(p *parsed, value string) error {
		n, err := strconv.ParseInt(strings.TrimSpace(value), 10, 64)
		if err != nil || n < least || n > most {
			return fmt.Errorf("a number from %d to %d", least, most)
		}
		if set != nil {
			set(p, n)
		}
		return nil
	}}
}

func long(least int64, set func(*parsed, int64)) values {
	return values{kmsg.ConfigTypeLong, integer(least, math.MaxInt64, set).read}
}

func fraction(set func(*parsed, float64)) values {
	return values{kmsg.ConfigTypeDouble, func(p *parsed, value string) error {
		x, err := parseDouble(value)
		if inRange := x >= 0 && x <= 1; err != nil || !inRange {
			return errors.New("a number from 0 to 1")
		}
		set(p, x)
		return nil
	}}
}

func boolean(set func(*parsed, bool)) values {
	return values{kmsg.ConfigTypeBoolean, func(p *parsed, value string) error {
		on, err := parseBoolean(value)
		if set != nil {
			set(p, on)
		}
		return err
	}}
}

func onlyFalse(because string) values {
	return values{kmsg.ConfigTypeBoolean, func(_ *parsed, value string) error {
		if on, err := parseBoolean(value); on || err != nil {
			return errors.New("false, as " + because)
		}
		return nil
	}}
}

func list(read func(p *parsed, items []string) error) values {
	return values{kmsg.ConfigTypeList, func(p *parsed, value string) error {
		if len(value) > maxListBytes {
			return fmt.Errorf("at most %d bytes", maxListBytes)
		}
		return read(p, items(value))
	}}
}

// readPolicy takes an empty list to mean that records are kept for ever.
func readPolicy(p *parsed, items []string) error {
	for _, item := range items {
		switch item {
		case "delete":
			p.Delete = true
		case "compact":
			p.Compact = true
		default:
			return errors.New("delete, compact or compact,delete")
		}
	}
	return nil
}

func timestampType() values {
	return values{kmsg.ConfigTypeString, func(p *parsed, value string) error {
		value = strings.TrimSpace(value)
		if p.LogAppendTime = value == "LogAppendTime"; !p.LogAppendTime && value != "CreateTime" {
			return errors.New("CreateTime or LogAppendTime")
		}
		return nil
	}}
}

func compressionType() values {
	codecs := map[string]records.Codec{
		"uncompressed": records.None,
		"gzip":         records.Gzip,
		"snappy":       records.Snappy,
		"lz4":          records.LZ4,
		"zstd":         records.Zstd,
	}
	return values{kmsg.ConfigTypeString, func(p *parsed, value string) error {
		value = strings.TrimSpace(value)
		if codec, named := codecs[value]; named {
			p.Compression = &records.Compression{Codec: codec}
		} else if value != "producer" {
			return errors.New("producer, uncompressed, gzip, snappy, lz4 or zstd")
		}
		return nil
	}}
}

func gzipLevel() values {
	inRange := integer(-1, 9, func(p *parsed, n int64) { p.levels[records.Gzip] = int(n) })
	return values{inRange.kind, func(p *parsed, value string) error {
		if inRange.read(p, value) != nil || p.levels[records.Gzip] == 0 {
			return errors.New("a number from 1 to 9, or -1")
		}
		return nil
	}}
}
