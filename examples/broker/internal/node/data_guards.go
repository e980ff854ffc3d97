package node

import (
	"errors"
	"log/slog"
	"strings"

	"github.com/sluice/sluice/planes/settings"
)

// absentGuards are Kafka's settings that protect records in a way that Sluice cannot.
var absentGuards = []struct{ name, harmless, reason string }{
	{"alter.config.policy.class.name", "", "no policy would check changes to settings"},
	{"create.topic.policy.class.name", "", "no policy would check new topics"},
	{"log.cleaner.enable", "true", "compacted topics would still be compacted"},
	{"remote.log.storage.system.enable", "false", "there is no tiered storage, so nothing would be copied there"},
	{"zookeeper.metadata.migration.enable", "false", "nothing would be copied from ZooKeeper"},
}

func isAbsentGuard(name string) bool {
	for _, guard := range absentGuards {
		if guard.name == name {
			return true
		}
	}
	return false
}

// plugIns may name classes of Kafka's users' own. The first release ignored them, so they are not checked on loading.
var plugIns = []struct {
	name  string
	check func(string) error
}{{assignorsName, checkAssignors}, {selectorName, checkSelector}}

func checkDataGuards(s *settings.Settings, logger *slog.Logger) error {
	var advice []string
	for _, guard := range absentGuards {
		if value := s.Get(guard.name); value != "" && !strings.EqualFold(value, guard.harmless) {
			advice = append(advice, guard.name+" cannot be honoured, so remove it: "+guard.reason)
		}
	}
	for _, plugIn := range plugIns {
		if err := plugIn.check(s.Get(plugIn.name)); err != nil {
			advice = append(advice, plugIn.name+" "+err.Error())
		}
	}
	if advice == nil {
		return nil
	}
	return refuseIfNew(s, logger, strings.Join(advice, "; "))
}

// refuseIfNew stops the first start of a directory. One that has been in use only earns a warning, as
// an upgrade must not stop it.
func refuseIfNew(s *settings.Settings, logger *slog.Logger, advice string) error {
	if !hasDirectory(s) {
		return errors.New(advice)
	}
	logger.Warn(advice)
	return nil
}
