package node

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/examples/broker/internal/tuning"
	"github.com/sluice/sluice/handlers/logs/topicconfig"
	"github.com/sluice/sluice/internal/reference"
	"github.com/sluice/sluice/planes/settings"
)

func TestTheReferenceListsEverySetting(t *testing.T) {
	loaded, err := settings.Load(new(Flags).settings())
	require.NoError(t, err)
	described := map[string]settings.Description{}
	for _, d := range loaded.Describe() {
		assert.NotEmpty(t, d.Doc, d.Name)
		described[d.Name] = d
	}

	sections, own := map[string][]entry{}, ownSettings()
	add := func(heading string, e entry) { sections[heading] = append(sections[heading], e) }
	for _, d := range topicconfig.Definitions() {
		delete(described, d.BrokerName)
		if e := topicEntry(d); hasNoEffect(d.Doc) {
			add("### Topic settings with no effect", entry{label: e.label})
		} else {
			add("## Topics", e)
		}
	}
	for _, d := range loaded.Describe() {
		_, listed := described[d.Name]
		_, isCopy := described[strings.TrimPrefix(d.Name, "control.plane.")]
		control, perPlane := described["control.plane."+d.Name]
		switch {
		case !listed, isCopy && strings.HasPrefix(d.Name, "control.plane."):
		case hasNoEffect(d.Doc):
			add("### Broker settings with no effect", entry{label: label(d.Name, d.Default)})
		case slices.ContainsFunc(own, func(s settings.Setting) bool { return s.Name == d.Name }):
			add(brokerHeading(d.Name), settingEntry(d.Setting))
		case perPlane:
			add("## Each plane", planeEntry(d.Setting, control.Default))
		case d.PerListener:
			add("## Each listener", settingEntry(d.Setting))
		default:
			add("## Every server", settingEntry(d.Setting))
		}
	}
	for _, s := range tuning.Throttles {
		add("## Throttles", settingEntry(s))
	}
	for heading, entries := range sections {
		reference.Check(t, "settings.md", heading, list(entries))
	}
}

func hasNoEffect(doc string) bool { return strings.Contains(doc, "has no effect") }

func brokerHeading(name string) string {
	for _, section := range []struct{ heading, prefixes string }{
		{"Security", "allow. authorizer. super. sasl. node.sasl. node.principals"},
		{"Balancing", "auto.balance."},
		{"Partitions and replicas", "auto. default. delete. leader. max.incremental. num. replica."},
		{"Logs", "log. producer."},
		{"Groups", "group. offset"},
		{"Transactions", "transaction"},
	} {
		for prefix := range strings.FieldsSeq(section.prefixes) {
			if strings.HasPrefix(name, prefix) {
				return "### " + section.heading
			}
		}
	}
	return "### The node and its cluster"
}

type entry struct{ label, doc string }

func topicEntry(d topicconfig.Definition) entry {
	if d.BrokerName == "" {
		return entry{label(d.Name, d.Default), d.Doc}
	}
	return entry{label(d.Name, d.Default, "`"+d.BrokerName+"`"), d.Doc}
}

func planeEntry(s settings.Setting, controlDefault string) entry {
	if strings.HasSuffix(s.Name, ".threads") {
		s.Default = "" // it depends on the machine, as Doc says
	}
	if controlDefault == s.Default {
		return settingEntry(s)
	}
	return settingEntry(s, "control plane: "+controlDefault)
}

func settingEntry(s settings.Setting, notes ...string) entry {
	if s.Alias != "" {
		notes = append(notes, "or `"+s.Alias+"`")
	}
	switch {
	case s.Live && s.Dynamic:
		notes = append(notes, "reload, API")
	case s.Live:
		notes = append(notes, "reload")
	case s.Dynamic:
		notes = append(notes, "API")
	}
	return entry{label(s.Name, s.Default, notes...), s.Doc}
}

func label(name, fallback string, notes ...string) string {
	switch fallback {
	case "":
	case "9223372036854775807", "1.7976931348623157E308":
		notes = slices.Insert(notes, 0, "unlimited by default")
	default:
		name += "=" + fallback
	}
	if len(notes) == 0 {
		return "`" + name + "`"
	}
	return "`" + name + "` (" + strings.Join(notes, "; ") + ")"
}

// list gives one item to all the settings that share a description.
func list(entries []entry) (text string) {
	var docs []string
	labels := map[string][]string{}
	for _, e := range entries {
		if labels[e.doc] == nil {
			docs = append(docs, e.doc)
		}
		labels[e.doc] = append(labels[e.doc], e.label)
	}
	for _, doc := range docs {
		text += reference.Item(strings.TrimSuffix(strings.Join(labels[doc], ", ")+": "+doc, ": "))
	}
	return text
}
