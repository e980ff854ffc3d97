package groups

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/sluice/sluice/handlers/groups/internal/consumer"
)

// The settings that a group can have of its own. The server's have the same names after "group.".
const (
	sessionSetting    = "consumer.session.timeout.ms"
	heartbeatSetting  = "consumer.heartbeat.interval.ms"
	assignmentSetting = "consumer.assignment.interval.ms"
)

func (l ConsumerLimits) spans() map[string]Span {
	l = l.withDefaults()
	return map[string]Span{sessionSetting: l.Session, heartbeatSetting: l.Heartbeat, assignmentSetting: l.assignment()}
}

// DefaultSettings returns every setting that a group can have, with its value in a group that has none.
func (l ConsumerLimits) DefaultSettings() map[string]string {
	defaults := map[string]string{}
	for name, span := range l.spans() {
		defaults[name] = strconv.FormatInt(wholeMillis(span.Default), 10)
	}
	return defaults
}

// CheckSettings says why a group cannot have these settings of its own.
func (l ConsumerLimits) CheckSettings(settings map[string]string) error {
	spans := l.spans()
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		span, known := spans[name]
		if !known {
			return fmt.Errorf("a group has no setting %.64q", name)
		}
		least, most := wholeMillis(span.Min), wholeMillis(span.Max)
		if n, err := parseMillis(settings[name]); err != nil || n < least || n > most {
			return fmt.Errorf("%s must be a whole number from %d to %d, not %.64q", name, least, most, settings[name])
		}
	}
	if t := l.withDefaults().timing(settings); t.Heartbeat >= t.Session {
		return fmt.Errorf("%s must be less than %s", heartbeatSetting, sessionSetting)
	}
	return nil
}

// timing keeps a group within bounds that have been narrowed since its settings were checked.
func (l ConsumerLimits) timing(settings map[string]string) consumer.Timing {
	within := func(span Span, name string) time.Duration {
		if value, isSet := settings[name]; isSet {
			if n, err := parseMillis(value); err == nil {
				return min(max(time.Duration(n)*time.Millisecond, span.Min), span.Max)
			}
		}
		return span.Default
	}
	return consumer.Timing{
		Session:    within(l.Session, sessionSetting),
		Heartbeat:  within(l.Heartbeat, heartbeatSetting),
		Assignment: within(l.assignment(), assignmentSetting),
	}
}

func parseMillis(value string) (int64, error) {
	const longest = 20 // even with leading zeros, since the text is stored
	if len(value) > longest {
		return 0, strconv.ErrRange
	}
	return strconv.ParseInt(value, 10, 32)
}

func wholeMillis(d time.Duration) int64 { return max(d.Milliseconds(), 0) }
