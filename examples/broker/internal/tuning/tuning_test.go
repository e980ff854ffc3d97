package tuning

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sluice/sluice/examples/broker/internal/cluster/metadata"
	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/handlers/logs/topicapi"
	"github.com/sluice/sluice/handlers/logs/topicconfig"
	"github.com/sluice/sluice/planes/settings"
)

type values = map[string]string

func load(t testing.TB, overrides string) *settings.Settings {
	static, err := settings.Load(settings.Options{
		Overrides: strings.Fields(overrides), Own: TopicDefaultSettings(), Listen: settings.Address{Default: ":0"},
	})
	require.NoError(t, err)
	return static
}

func TestTheFinestUnitOfAPeriodWins(t *testing.T) {
	for overrides, want := range map[string]topicconfig.Defaults{
		"log.retention.hours=168 log.preallocate=FALSE":             {},
		"log.retention.hours=-2 log.roll.hours=1":                   {"retention.ms": "-1", "segment.ms": "3600000"},
		"log.retention.hours=1 log.retention.minutes=2":             {"retention.ms": "120000"},
		"log.retention.minutes=2 log.retention.ms=3 log.roll.ms=4":  {"retention.ms": "3", "segment.ms": "4"},
		"log.flush.scheduler.interval.ms=5":                         {"flush.ms": "5"},
		"log.flush.scheduler.interval.ms=5 log.flush.interval.ms=6": {"flush.ms": "6"},
	} {
		assert.Equal(t, want, Resolve(load(t, overrides), Stored{}).TopicDefaults, overrides)
	}
}

func synonyms(f *InForce, name string) (shown []string) {
	i := slices.IndexFunc(f.Own, func(s topicapi.Setting) bool { return s.Name == name })
	for _, s := range f.Own[i].Synonyms {
		shown = append(shown, fmt.Sprint(s.Name, "=", *s.Value, " ", s.Source))
	}
	return shown
}

func TestANodesValueBeatsTheClustersWhichBeatsTheFile(t *testing.T) {
	f := Resolve(load(t, "log.retention.minutes=1 num.io.threads=1"), Stored{
		Cluster: values{"log.retention.ms": "2", "num.io.threads": "2"}, Own: values{"log.retention.ms": "+3"},
	})
	assert.Equal(t, []string{"3", "2"}, []string{f.TopicDefaults["retention.ms"], f.Settings.Get("num.io.threads")})
	assert.Equal(t, []string{
		"log.retention.ms=3 DYNAMIC_BROKER_CONFIG", "log.retention.ms=2 DYNAMIC_DEFAULT_BROKER_CONFIG",
		"log.retention.minutes=1 STATIC_BROKER_CONFIG", "log.retention.hours=168 DEFAULT_CONFIG",
	}, synonyms(f, "log.retention.ms"))
}

func TestAStoredValueThatDoesNotSuitTheNodeCostsNoOther(t *testing.T) {
	good := values{"log.retention.ms": "-1", "max.connections.per.ip": "0", "max.connections.per.ip.overrides": "::1:5"}
	f := Resolve(load(t, "num.io.threads=4"), Stored{
		Cluster: good, Own: values{"num.io.threads": "many", "listener.name.gone.max.connections": "1", "from.the.future": "1"},
	})
	assert.Equal(t, good, f.Applied)
	assert.Len(t, f.Refused, 3)
	assert.Equal(t, "-1", f.TopicDefaults["retention.ms"])
	assert.Equal(t, "num.io.threads=4 STATIC_BROKER_CONFIG", synonyms(f, "num.io.threads")[0])
}

func TestWhatTheFirstReleaseWouldRefuseWaitsForTheLevel(t *testing.T) {
	first := new(metadata.Image)
	second, _ := first.Apply(1, &metadata.Command{RaiseLevel: &metadata.LevelRaise{Level: metadata.SecondLevel}})
	for setting, known := range map[string]bool{
		"retention.ms=1": true, "compression.type=producer": true, "compression.type=lz4": false, "local.retention.ms=-2": false,
	} {
		name, value, _ := strings.Cut(setting, "=")
		assert.Equal(t, known, AdmitTopicSetting(first, name, value) == nil, setting)
		require.NoError(t, AdmitTopicSetting(second, name, value))
	}

	f := Resolve(load(t, ""), Stored{})
	set := func(name string) metadata.ConfigChange {
		return metadata.ConfigChange{Broker: new(int32(metadata.AllBrokers)), Values: map[string]*string{name: new("2")}}
	}
	require.ErrorContains(t, f.Check(first, set("min.insync.replicas")), "needs feature level 2")
	require.NoError(t, f.Check(second, set("min.insync.replicas")))
	require.NoError(t, f.Check(first, set(Throttles[0].Name)))
}

func TestAChangeIsJudgedByItsOutcome(t *testing.T) {
	image, _ := new(metadata.Image).Apply(1, &metadata.Command{RaiseLevel: &metadata.LevelRaise{Level: metadata.SecondLevel}})
	change := func(name string, value *string) metadata.ConfigChange {
		return metadata.ConfigChange{Broker: new(int32(metadata.AllBrokers)), Values: map[string]*string{name: value}}
	}
	image, _ = image.Apply(2, &metadata.Command{AlterConfigs: []metadata.ConfigChange{
		change("max.connections.per.ip", new("0")), change(overridesName, new("::1:5")), change("from.the.future", new("1")),
	}})
	f := Resolve(load(t, "log.cleaner.min.compaction.lag.ms=10"), Stored{})
	require.ErrorContains(t, f.Check(image, change(overridesName, nil)), "would admit nobody")
	require.ErrorIs(t, f.Check(image, change("log.cleaner.max.compaction.lag.ms", new("9"))), kerr.InvalidConfig)
	require.NoError(t, f.Check(image, change("log.cleaner.max.compaction.lag.ms", new("10"))))
	require.NoError(t, f.Check(image, change("from.the.future", nil)))
}

func TestALimitThatTheServerCannotTakeIsNotShownAndStopsNoReload(t *testing.T) {
	install := func(f *InForce) error {
		if f.Settings.Get("num.network.threads") == "1000" {
			return syscall.EMFILE
		}
		return nil
	}
	static := load(t, "num.network.threads=2")
	f, err := Resolve(static, Stored{}).Follow(Stored{Own: values{"num.network.threads": "3"}}, install)
	require.NoError(t, err)
	stored := Stored{Own: values{"num.network.threads": "1000", "num.io.threads": "7", "log.retention.ms": "-1"}}
	f, err = f.Follow(stored, install)
	require.NoError(t, err)
	reloaded, err := f.Reload(static, install)
	require.NoError(t, err)
	for _, f := range []*InForce{f, reloaded} {
		assert.Equal(t, values{"num.network.threads": "3", "num.io.threads": "7", "log.retention.ms": "-1"}, f.Applied)
		assert.Equal(t, "num.network.threads=3 DYNAMIC_BROKER_CONFIG", synonyms(f, "num.network.threads")[0])
		require.ErrorIs(t, f.Refused["num.network.threads"], syscall.EMFILE)
	}

	f, err = reloaded.Reload(static, func(*InForce) error { return nil })
	require.NoError(t, err)
	assert.Equal(t, stored.Own, f.Applied)
}

func TestTheFilesUsersDoNotStandInForStoredOnesThatAreRefused(t *testing.T) {
	const name = "listener.name.sasl_plaintext.plain.sasl.jaas.config"
	const module = "org.apache.kafka.common.security.plain.PlainLoginModule required user_node=secret "
	static, err := settings.Load(settings.Options{
		Own: TopicDefaultSettings(), Listen: settings.Address{Default: ":0"},
		Overrides: []string{
			"security.protocol=SASL_PLAINTEXT", "sasl.enabled.mechanisms=PLAIN", name + "=" + module + "user_bob=secret;",
			"config.providers=file", // which came after the stored value, and rules out its password
		},
	})
	require.NoError(t, err)
	f := Resolve(static, Stored{Own: values{name: module + `user_alice="${a}";`}})
	require.Error(t, f.Refused[name])

	listeners := f.Restrict(f.Settings.Config(nil, nil, nil).Data.Listeners, "SASL_PLAINTEXT", []string{"node"})
	for user, want := range map[string]error{"bob": handlers.ErrCannotCheck, "node": nil} {
		_, _, err := listeners[0].SASL.Mechanisms[0].Start()(t.Context(), []byte("\x00"+user+"\x00secret"))
		assert.ErrorIs(t, err, want, user)
	}
}
