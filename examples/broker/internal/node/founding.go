package node

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/sluice/sluice/planes/settings"
)

// Kafka's ways to name a cluster without the voters' ids.
const (
	bootstrapName = "controller.quorum.bootstrap.servers"
	zooKeeperName = "zookeeper.connect"
)

var clusterIDPattern = regexp.MustCompile(`^[[:graph:]]{0,64}$`)

func checkClusterID(value string) error {
	if !clusterIDPattern.MatchString(value) {
		return errors.New("must be at most 64 letters, digits and punctuation marks")
	}
	return nil
}

// checkMeantAlone keeps the nodes of what was meant as one cluster from each founding its own.
// A directory that has done so already is only warned about.
func checkMeantAlone(flags *Flags, s *settings.Settings, logger *slog.Logger) error {
	found := leadsIn(flags, s)
	keepers := listed(s.Get(zooKeeperName), ",")
	if s.Get(votersName) != "" || found.seeds != nil || keepers == nil || len(keepers) == 1 && looksAlone(s) {
		return found.check()
	}
	advice := fmt.Sprintf("%s suggests a cluster of several nodes, but Sluice does not use it, and this node would be "+
		"a cluster of one; set %s=ID@HOST:PORT,... to the controllers' listeners on every node, "+
		"or remove %[1]s to run alone", zooKeeperName, votersName)
	return refuseIfNew(s, logger, advice)
}

// looksAlone is all that can be said of a file for ZooKeeper, which lists no other brokers.
func looksAlone(s *settings.Settings) bool {
	return max(number(s, nodeIDName), number(s, replicasName), number(s, "offsets.topic.replication.factor")) <= 1
}

// isOwnController also accepts the listener's address in the file, if --control-listen has moved it.
func isOwnController(flags *Flags, s *settings.Settings, addr string) bool {
	unmoved := flags.settings()
	unmoved.ControlListen.Flag = ""
	inFile, err := settings.Load(unmoved)
	return hasControlListener(s, addr) || err == nil && hasControlListener(inFile, addr)
}

func hasControlListener(s *settings.Settings, addr string) bool {
	host, port, _ := net.SplitHostPort(addr)
	machine, _ := os.Hostname()
	config, hosts, hasPort := s.Config(nil, nil, nil), []string{"localhost", machine}, false
	for i, l := range slices.Concat(config.Control.Listeners, config.Data.Listeners) {
		boundHost, boundPort, _ := net.SplitHostPort(l.Addr)
		advertisedHost, advertisedPort := s.Advertised(l.Name)
		hosts = append(hosts, boundHost, advertisedHost)
		if i < len(config.Control.Listeners) && (port == boundPort || port == fmt.Sprint(advertisedPort)) {
			hasPort = true
		}
	}
	isOwn := slices.ContainsFunc(hosts, func(own string) bool { return strings.EqualFold(own, host) })
	return hasPort && (isOwn || net.ParseIP(host).IsLoopback())
}

// clusterID returns the cluster that the node belongs to or, with a new directory, is told to.
func (n *node) clusterID() string {
	if joined := n.dir.ClusterID(); joined != "" {
		return joined
	}
	return n.settings.Load().Get(clusterIDName)
}

func (n *node) warnOfOtherClusterID(s *settings.Settings) {
	if given := s.Get(clusterIDName); given != "" && given != n.clusterID() {
		n.logger.Warn(clusterIDName+" is ignored: the data directory belongs to another", "cluster_id", n.clusterID())
	}
}
