package settings

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"
)

// maxListItems bounds every comma-separated value.
const maxListItems = 1024

// parser reads a value into its place in a T. Its error says what the value must be.
type parser[T any] func(target *T, value string) error

// reader turns text into a V.
type reader[V any] func(text string) (V, error)

func into[T, V any](read reader[V], field func(*T) *V) parser[T] {
	return func(target *T, value string) (err error) {
		*field(target), err = read(value)
		return err
	}
}

// except gives one spelling a meaning of its own, such as Kafka's -1 for "never".
func except[V any](special string, meaning V, read reader[V]) reader[V] {
	return func(text string) (V, error) {
		if text == special {
			return meaning, nil
		}
		value, err := read(text)
		if err != nil && special != mostText {
			err = fmt.Errorf("%w, or %s", err, special)
		}
		return value, err
	}
}

func number[N int | int64](lowest, highest N) reader[N] {
	return func(text string) (N, error) {
		n, err := strconv.ParseInt(text, 10, 64)
		if err != nil || n < int64(lowest) || n > int64(highest) {
			return 0, fmt.Errorf("must be a whole number from %d to %d", lowest, highest)
		}
		return N(n), nil
	}
}

// duration takes any Java long, and stops at the 292 years that a time.Duration can hold.
func duration(lowest int64, unit time.Duration) reader[time.Duration] {
	return func(text string) (time.Duration, error) {
		n, err := number(lowest, math.MaxInt64)(text)
		return min(time.Duration(n), math.MaxInt64/unit) * unit, err
	}
}

func millis(lowest int64) reader[time.Duration] { return duration(lowest, time.Millisecond) }

func oneOf[V any](choices map[string]V) reader[V] {
	return func(text string) (none V, _ error) {
		for spelling, value := range choices {
			if strings.EqualFold(text, spelling) {
				return value, nil
			}
		}
		return none, fmt.Errorf("must be one of %s", strings.Join(slices.Sorted(maps.Keys(choices)), ", "))
	}
}

// listOf reads comma-separated items, skipping empty ones.
func listOf[V any](read reader[V]) reader[[]V] {
	return func(text string) (items []V, _ error) {
		for item := range strings.SplitSeq(text, ",") {
			if item = strings.TrimSpace(item); item == "" {
				continue
			}
			if len(items) == maxListItems {
				return nil, fmt.Errorf("must have at most %d items", maxListItems)
			}
			value, err := read(item)
			if err != nil {
				return nil, fmt.Errorf("%.100q %w", item, err)
			}
			items = append(items, value)
		}
		return items, nil
	}
}

func upperCase(text string) (string, error) { return strings.ToUpper(text), nil }

func path(text string) (string, error) { return text, nil }

func parseTrustedProxies(l *listener, value string) (err error) {
	l.TrustedProxies, err = listOf(func(text string) (netip.Prefix, error) {
		if address, err := netip.ParseAddr(text); err == nil {
			address = address.Unmap()
			return netip.PrefixFrom(address, address.BitLen()), nil
		}
		prefix, err := netip.ParsePrefix(text)
		if err != nil {
			return prefix, errors.New("must be an IP address, or a range such as 10.0.0.0/8")
		}
		return prefix, nil
	})(value)
	return err
}

// lookupTimeout bounds the wait for all the host names in one setting.
const lookupTimeout = 5 * time.Second

func parseAddressOverrides(l *limits, value string) error {
	ctx, cancel := context.WithTimeout(context.Background(), lookupTimeout)
	defer cancel()
	l.AddressOverrides = make(map[netip.Addr]int)
	_, err := listOf(func(text string) (int, error) {
		at := strings.LastIndex(text, ":")
		count, err := number(0, most)(strings.TrimSpace(text[at+1:]))
		if at < 1 || err != nil {
			return 0, errors.New("must be host:count")
		}
		addresses, err := net.DefaultResolver.LookupNetIP(ctx, "ip", strings.Trim(text[:at], "[] "))
		if err != nil {
			return 0, fmt.Errorf("has no address: %w", err)
		}
		for _, address := range addresses {
			l.AddressOverrides[address.Unmap()] = count
		}
		return count, nil
	})(value)
	return err
}
