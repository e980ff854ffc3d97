package node

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/examples/broker/internal/cluster/metadata"
	"github.com/sluice/sluice/handlers/logs/topicconfig"
	"github.com/sluice/sluice/planes/settings"
)

const (
	nodeIDName       = "node.id"
	rackName         = "broker.rack"
	logDirsName      = "log.dirs"
	partitionsName   = "num.partitions"
	replicasName     = "default.replication.factor"
	placementName    = "replica.placement"
	autoCreateName   = "auto.create.topics.enable"
	deleteTopicsName = "delete.topic.enable"
	acceptOlderName  = "metadata.accept.older"
	maxLevelName     = "feature.level.max"
	openControlName  = "allow.unauthenticated.control.listener"
)

// maxRackBytes keeps the name, which is in every Metadata reply, to a sensible size.
const maxRackBytes = 255

// ownSettings declares the broker's settings. The front end's are in package settings.
func ownSettings() []settings.Setting {
	own := []settings.Setting{
		{Name: nodeIDName, Default: "1", Alias: "broker.id", Check: between(0, math.MaxInt32),
			Doc: "The node's id."},
		{Name: rackName, Check: checkRack,
			Doc: "The broker's rack."},
		{Name: logDirsName, Default: "./data", Alias: "log.dir", Check: checkLogDirs, Type: kmsg.ConfigTypeList,
			Doc: "The one data directory, whose path may have no comma."},
		{Name: partitionsName, Default: "1", Check: between(1, topicconfig.MaxTopicPartitions),
			Doc: "A new topic's default number of partitions."},
		{Name: replicasName, Default: "1", Check: between(1, metadata.MaxBrokers),
			Doc: "A new topic's default number of replicas."},
		{Name: placementName, Default: "striped", Check: oneOf("striped", "modulo"),
			Doc: "How new replicas are placed: `striped` or `modulo`."},
		{Name: autoCreateName, Default: "true", Check: checkBoolean,
			Doc: "Whether a Metadata request may create a topic."},
		{Name: deleteTopicsName, Default: "true", Check: checkBoolean,
			Doc: "Topics can be deleted only if this is true on both the node that is asked and the controller."},
		{Name: acceptOlderName, Default: "false", Check: checkBoolean,
			Doc: "Lets the broker start with metadata that is older than its logs."},
		{Name: maxLevelName, Default: strconv.Itoa(metadata.MaxLevel), Check: between(metadata.FirstLevel, metadata.MaxLevel),
			Live: true,
			Doc:  "The highest feature level that this node lets the cluster reach."},
		{Name: openControlName, Default: "false", Check: checkBoolean, Live: true,
			Doc: "Allows a control listener that is not on loopback and does not authenticate."},
	}
	own = append(own, transactionSettings()...)
	own = slices.Concat(own,
		logSettings(),
		clusterSettings(),
		credentialSettings(),
		groupSettings(),
		consumerGroupSettings(),
		balanceSettings(),
		rateSettings(),
		hintSettings(),
	)
	own = append(own, authorizerSettings()...)
	for i, s := range own {
		if s.Default == "" && s.Check != nil {
			own[i].Check = orEmpty(s.Check)
		}
	}
	slices.SortFunc(own, func(a, b settings.Setting) int { return cmp.Compare(a.Name, b.Name) })
	return own
}

// orEmpty lets a setting that is unset by default be written so, as --print-config does.
func orEmpty(check func(string) error) func(string) error {
	return func(value string) error {
		if value == "" {
			return nil
		}
		return check(value)
	}
}

// checkTogether finds the faults that no one setting shows.
func checkTogether(s *settings.Settings) error {
	return cmp.Or(checkControlListeners(s), checkCluster(s), checkCredentials(s), checkAuthorizer(s), checkConsumerGroups(s))
}

func oneOf(choices ...string) func(string) error {
	return func(value string) error {
		if !slices.Contains(choices, value) {
			return fmt.Errorf("must be one of %s", strings.Join(choices, ", "))
		}
		return nil
	}
}

func between(lowest, highest int) func(string) error {
	return func(value string) error {
		if n, err := strconv.Atoi(value); err != nil || n < lowest || n > highest {
			return fmt.Errorf("must be a whole number from %d to %d", lowest, highest)
		}
		return nil
	}
}

func checkBoolean(value string) error {
	if !strings.EqualFold(value, "true") && !strings.EqualFold(value, "false") {
		return errors.New("must be true or false")
	}
	return nil
}

func checkRack(value string) error {
	if len(value) > maxRackBytes {
		return fmt.Errorf("has %d bytes and the limit is %d", len(value), maxRackBytes)
	}
	return nil
}

func checkLogDirs(value string) error {
	if value == "" || strings.Contains(value, ",") {
		return errors.New("must be exactly one directory")
	}
	return nil
}

// number reads a setting that has passed between.
func number(s *settings.Settings, name string) int32 {
	n, _ := strconv.ParseInt(s.Get(name), 10, 32)
	return int32(n)
}

func millis(s *settings.Settings, name string) time.Duration {
	return time.Duration(number(s, name)) * time.Millisecond
}

func enabled(s *settings.Settings, name string) bool { return strings.EqualFold(s.Get(name), "true") }

func logWarnings(s *settings.Settings, logger *slog.Logger) {
	for _, warning := range s.Warnings() {
		logger.Warn(warning)
	}
}

// checkControlListeners refuses to let the whole network create topics, unless that was asked for.
func checkControlListeners(s *settings.Settings) error {
	if enabled(s, openControlName) {
		return nil
	}
	for _, l := range s.Config(nil, nil, nil).Control.Listeners {
		host, _, err := net.SplitHostPort(l.Addr)
		if err != nil {
			return fmt.Errorf("the control listener %s: %w", l.Name, err)
		}
		loopback := strings.EqualFold(host, "localhost") || net.ParseIP(host).IsLoopback()
		authenticates := l.SASL != nil || (l.TLS != nil && l.TLS.ClientAuth == tls.RequireAndVerifyClientCert)
		if !loopback && !authenticates {
			return fmt.Errorf("the control listener %s would accept anyone on %s without authentication; "+
				"move it to a loopback address (--control-listen %s), give it SASL or ssl.client.auth=required, or set %s=true",
				l.Name, cmp.Or(host, "every interface"), DefaultControlListen, openControlName)
		}
	}
	return nil
}
