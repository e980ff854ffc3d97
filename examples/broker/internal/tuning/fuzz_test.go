package tuning

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// storedIn leaves out the values that would have the node read a file or look up a host.
func storedIn(lines string) values {
	stored := values{}
	for line := range strings.Lines(lines) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		if !strings.Contains(name, "location") && !strings.Contains(name, "file") && !strings.Contains(name, "overrides") {
			stored[name] = value
		}
	}
	return stored
}

func FuzzStoredValues(f *testing.F) {
	f.Add("log.retention.ms=2\nnum.io.threads=2", "log.retention.ms=+3\nleader.replication.throttled.rate=1")
	f.Add("log.roll.ms=9223372036854775807\nlog.cleanup.policy=", "num.io.threads=many\nunknown=1")
	f.Add("", "listeners=A://:0,B://:0\nlistener.security.protocol.map=A:PLAINTEXT,B:SSL")
	f.Add("=", `listener.name.a.plain.sasl.jaas.config=x required user_a="b";`)
	static := load(f, "")
	f.Fuzz(func(t *testing.T, cluster, own string) {
		stored := Stored{Cluster: storedIn(cluster), Own: storedIn(own)}
		next, err := Resolve(static, Stored{}).Follow(stored, func(*InForce) error { return nil })
		require.NoError(t, err, "nothing that is stored may stop a node")
		for name := range stored.Own {
			_, applied := next.Applied[name]
			require.True(t, isThrottle(name) || applied != (next.Refused[name] != nil), "%q is applied or else refused", name)
		}
	})
}
