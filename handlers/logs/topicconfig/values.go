package topicconfig

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
)

const (
	// maxNumberBytes stops a number from being stored with a megabyte of leading zeros.
	maxNumberBytes = 64

	// maxListBytes has room to name four replicas of each partition of the largest topic.
	maxListBytes = 512 << 10
)

// A setting's parse errors say what the value must be.
type setting struct {
	fallback string
	isList   bool
	parse    func(c *Config, value string) error
}

func number(fallback, least, most int64, set func(*Config, int64)) setting {
	return setting{fallback: strconv.FormatInt(fallback, 10), parse: func(c *Config, value string) error {
		n, err := strconv.ParseInt(strings.TrimSpace(value), 10, 64)
		if err != nil || n < least || n > most || len(value) > maxNumberBytes {
			return fmt.Errorf("a number from %d to %d", least, most)
		}
		set(c, n)
		return nil
	}}
}

func fraction(fallback string, set func(*Config, float64)) setting {
	return setting{fallback: fallback, parse: func(c *Config, value string) error {
		x, err := strconv.ParseFloat(strings.TrimSpace(value), 64)
		if inRange := x >= 0 && x <= 1; err != nil || !inRange || len(value) > maxNumberBytes {
			return errors.New("a number from 0 to 1")
		}
		set(c, x)
		return nil
	}}
}

func either(fallback, other string, set func(c *Config, isOther bool)) setting {
	return setting{fallback: fallback, parse: func(c *Config, value string) error {
		if value != fallback && value != other {
			return fmt.Errorf("%s or %s", fallback, other)
		}
		set(c, value == other)
		return nil
	}}
}

func only(supported string) setting {
	return setting{fallback: supported, parse: func(_ *Config, value string) error {
		if value != supported {
			return fmt.Errorf("%s on this broker", supported)
		}
		return nil
	}}
}

func list(fallback string, parse func(c *Config, items []string) error) setting {
	return setting{fallback: fallback, isList: true, parse: func(c *Config, value string) error {
		if len(value) > maxListBytes {
			return fmt.Errorf("at most %d bytes", maxListBytes)
		}
		var items []string
		for item := range strings.SplitSeq(value, ",") {
			if item = strings.TrimSpace(item); item != "" {
				items = append(items, item)
			}
		}
		return parse(c, items)
	}}
}

// parsePolicy takes an empty list to mean that records are kept for ever.
func parsePolicy(c *Config, items []string) error {
	for _, item := range items {
		switch item {
		case "delete":
			c.Delete = true
		case "compact":
			c.Compact = true
		default:
			return errors.New("delete, compact or compact,delete")
		}
	}
	return nil
}

// Replicas is a set of one topic's replicas. The zero value is empty.
type Replicas struct {
	all    bool
	listed map[replica]bool
}

type replica struct{ partition, broker int32 }

// Has reports whether the set holds a broker's replica of a partition.
func (r Replicas) Has(partition, broker int32) bool {
	return r.all || r.listed[replica{partition, broker}]
}

func (r *Replicas) parse(items []string) error {
	if r.all = len(items) == 1 && items[0] == "*"; r.all || len(items) == 0 {
		return nil
	}
	r.listed = make(map[replica]bool, len(items))
	for _, item := range items {
		left, right, _ := strings.Cut(item, ":")
		partition, leftErr := strconv.ParseUint(left, 10, 31)
		broker, rightErr := strconv.ParseUint(right, 10, 31)
		if leftErr != nil || rightErr != nil {
			return errors.New("* or a list of partition:broker pairs, such as 0:1,0:2")
		}
		r.listed[replica{int32(partition), int32(broker)}] = true
	}
	return nil
}
