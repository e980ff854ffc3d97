package node

import (
	"cmp"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/planes/settings"
)

// loadFrom binds nothing. Its error is the one that would stop the start.
func loadFrom(flags *Flags, variables ...string) (_ *settings.Settings, log string, _ error) {
	var logged strings.Builder
	flags.ReadEnvironment(variables)
	logger := slog.New(slog.NewTextHandler(&logged, nil))
	s, err := flags.load(logger)
	if err == nil {
		logWarnings(s, logger)
		err = cmp.Or(checkTogether(s), checkDataGuards(s, logger))
	}
	return s, logged.String(), err
}

func mustLoad(t *testing.T, flags *Flags, variables ...string) *settings.Settings {
	t.Helper()
	s, _, err := loadFrom(flags, variables...)
	require.NoError(t, err)
	return s
}

func printed(t *testing.T, s *settings.Settings) string {
	var text strings.Builder
	require.NoError(t, s.Print(&text))
	return text.String()
}

func TestVariablesAreNamedAsInKafkasImage(t *testing.T) {
	assert.Equal(t, "a.b_c-d", settingNamed("KAFKA_A_B__C___D"))
	s := mustLoad(t, new(Flags), "KAFKA_NUM_PARTITIONS= 3\r", "KAFKA_BROKER_ID=4", "CLUSTER_ID=abc", "KAFKA_BROKER_RACK=",
		"KAFKA_LISTENERS=MY_OWN://127.0.0.1:1", "KAFKA_LISTENER_SECURITY_PROTOCOL_MAP=MY_OWN:PLAINTEXT",
		"KAFKA_LISTENER_NAME_MY__OWN_MAX_CONNECTIONS=7", "KAFKA_LOG_DIRS=", "NUM_IO_THREADS=x")
	for name, want := range map[string]string{
		"num.partitions": "3", "node.id": "4", "cluster.id": "abc",
		"listener.name.my_own.max.connections": "7", "log.dirs": "./data",
	} {
		assert.Equal(t, want, s.Get(name), name)
	}
}

func TestFlagsBeatVariablesWhichBeatTheFileOnlyWhenAsked(t *testing.T) {
	file := filepath.Join(t.TempDir(), "server.properties")
	require.NoError(t, os.WriteFile(file, []byte("node.id=2"), 0o600))
	for want, flags := range map[string]*Flags{
		"2": {Config: &file},
		"3": {Config: &file, Env: true},
		"4": {NodeID: new(int32(4))},
		"5": {Override: []string{"node.id=5"}},
		"6": {Override: []string{"broker.id=6"}},
	} {
		assert.Equal(t, want, mustLoad(t, flags, "KAFKA_NODE_ID=3").Get(nodeIDName))
	}
}

func TestOthersVariablesChangeNothingAndAreNotShown(t *testing.T) {
	const secret = "hunter2"
	s, log, err := loadFrom(new(Flags),
		"KAFKA_HEAP_OPTS=-Xmx1g", "KAFKA_OPTS=-Dpassword="+secret, "KAFKA_JMX_PORT=9999", "KAFKA_LOG4J_LOGGERS=a=WARN",
		"KAFKA_PORT=tcp://127.0.0.1:9092", "KAFKA_SERVICE_HOST=127.0.0.1", "KAFKA_SERVICE_PORT_SSL=9093",
		"KAFKA_PORT_9092_TCP=tcp://127.0.0.1:9092", "KAFKA_PORT_9092_TCP_PROTO=tcp", "KAFKA_SSL_PORT=tcp://127.0.0.1:9093",
		"KAFKA_BOOTSTRAP_SERVERS=user:"+secret+"@localhost:9092", "KAFKA_SECURITY_PROTOCOL=SASL_SSL",
		"KAFKA_SASL_MECHANISM=PLAIN", "KAFKA_SASL_PASSWORD="+secret, "KAFKA_SASL_JAAS_CONFIG="+secret,
		"KAFKA_SSL_TRUSTSTORE_LOCATION=/absent", "KAFKA_SSL_KEYSTORE_PASSWORD="+secret, "KAFKA_AUTH_TOKEN="+secret,
		"KAFKA_CLIENT_CERT=-----BEGIN "+secret, "KAFKA_=1", "KAFKA_ZOOKEEPER_CONNECT=a:1,b:1",
		"KAFKA_LISTENER_AUTH_RETRY=1", "KAFKA_COMPRESSION_TYPE=none", "CLUSTER_ID=my other cluster")
	require.NoError(t, err)
	assert.Equal(t, printed(t, mustLoad(t, new(Flags))), printed(t, s))
	assert.Contains(t, log, "KAFKA_SASL_PASSWORD")
	assert.NotRegexp(t, secret+"|_OPTS|_PORT|_SERVICE_", log)
}

func TestAVariableThatCannotBeHonouredStopsTheStart(t *testing.T) {
	for cause, variables := range map[string][]string{
		"num.partitions":          {"KAFKA_NUM_PARTITIONS=many"},
		"authorizer.class":        {"KAFKA_AUTHORIZER_CLASS=secret"},
		"ssl.client.auth":         {"KAFKA_SSL_CLIENT_AUTH=required"},
		"ssl.keystore.filename":   {"KAFKA_ADVERTISED_LISTENERS=SSL://localhost:1", "KAFKA_SSL_KEYSTORE_FILENAME=secret"},
		"cluster.id":              {"KAFKA_NODE_ID=1", "CLUSTER_ID=a b"},
		"sasl.enabled.mechanisms": {"KAFKA_LISTENERS=SASL_PLAINTEXT://localhost:1"},
		"log.cleaner.enable":      {"KAFKA_LOG_CLEANER_ENABLE=false"},
		"create.topic.policy":     {"KAFKA_CREATE_TOPIC_POLICY_CLASS_NAME=secret"},
		"replica.selector.class":  {"KAFKA_REPLICA_SELECTOR_CLASS=secret"},
		"no config.providers": {
			"KAFKA_LISTENERS=SASL_PLAINTEXT://localhost:1", "KAFKA_SASL_ENABLED_MECHANISMS=PLAIN",
			"KAFKA_CONFIG_PROVIDERS=env",
			`KAFKA_SASL_JAAS_CONFIG=org.apache.kafka.common.security.plain.PlainLoginModule required user_a="${env:A}";`,
		},
	} {
		_, _, err := loadFrom(new(Flags), variables...)
		require.ErrorContains(t, err, cause)
		assert.NotContains(t, err.Error(), "secret")
	}
}

func TestListenersFollowFromTheAdvertisedOnes(t *testing.T) {
	const image = defaultListenersVariable + "=PLAINTEXT://localhost:9092"
	for want, variables := range map[string][]string{
		"PLAINTEXT://127.0.0.1:9092": nil,
		"PLAINTEXT://0.0.0.0:9092":   {image},
		"PLAINTEXT://0.0.0.0:1":      {image, "KAFKA_ADVERTISED_LISTENERS=PLAINTEXT://[::1]:1"},
		"PLAINTEXT://localhost:2":    {image, "KAFKA_LISTENERS=PLAINTEXT://localhost:2"},
	} {
		assert.Equal(t, want+",CONTROLLER://127.0.0.1:9093", mustLoad(t, new(Flags), variables...).Get(listenersName))
	}
}

func TestOnlyALoneNodesOpenControlListenerIsMovedToLoopback(t *testing.T) {
	const listeners = "PLAINTEXT://:9092,CONTROLLER://:29093"
	with := func(more ...string) []string {
		return append(more, "KAFKA_LISTENERS="+listeners, "KAFKA_CONTROLLER_LISTENER_NAMES=CONTROLLER")
	}
	for _, alone := range [][]string{
		with(), with("KAFKA_CONTROLLER_QUORUM_VOTERS=1@broker:29093"),
		with("KAFKA_CONTROLLER_QUORUM_BOOTSTRAP_SERVERS=localhost:29093"),
	} {
		s := mustLoad(t, new(Flags), alone...)
		assert.Equal(t, "PLAINTEXT://:9092,CONTROLLER://127.0.0.1:29093", s.Get(listenersName))
		reloaded, needRestart, err := s.Reload()
		require.NoError(t, err)
		assert.Empty(t, needRestart)
		assert.Equal(t, s.Get(listenersName), reloaded.Get(listenersName))
	}
	allowed := mustLoad(t, new(Flags), with("KAFKA_ALLOW_UNAUTHENTICATED_CONTROL_LISTENER=true")...)
	assert.Equal(t, listeners, allowed.Get(listenersName))

	refuse := func(flags *Flags, variables []string) {
		_, _, err := loadFrom(flags, variables...)
		assert.ErrorContains(t, err, "without authentication", variables)
	}
	refuse(new(Flags), with("KAFKA_CONTROLLER_QUORUM_VOTERS=1@a:29093,2@b:29093"))
	refuse(new(Flags), with("KAFKA_CONTROLLER_QUORUM_VOTERS=2@b:29093"))
	refuse(new(Flags), with("KAFKA_CONTROLLER_QUORUM_BOOTSTRAP_SERVERS=other:29093"))
	refuse(new(Flags), with("KAFKA_PROCESS_ROLES=controller"))
	refuse(&Flags{ControlListen: new(":1")}, with())
	refuse(&Flags{Override: []string{"listeners=" + listeners}}, with())
}

func TestTheLogLevelIsTheFlagsOrElseLog4js(t *testing.T) {
	enabled := func(flags *Flags, variable string, level slog.Level) bool {
		flags.ReadEnvironment([]string{logLevelVariable + "=" + variable})
		return flags.Logger(t.Output()).Enabled(t.Context(), level)
	}
	assert.False(t, enabled(new(Flags), "WARN", slog.LevelInfo))
	assert.True(t, enabled(new(Flags), "unknown", slog.LevelInfo))
	assert.False(t, enabled(new(Flags), "", slog.LevelDebug))
	assert.True(t, enabled(&Flags{LogLevel: new("debug")}, "WARN", slog.LevelDebug))
}

func FuzzEnvironment(f *testing.F) {
	f.Add("KAFKA_ADVERTISED_LISTENERS=A://[::1]:1,", "KAFKA_LISTENER_SECURITY_PROTOCOL_MAP=A:SSL")
	f.Add("KAFKA_A__B___C=d=e", "CLUSTER_ID")
	options := new(Flags).settings()
	f.Fuzz(func(t *testing.T, first, second string) {
		env := readEnvironment([]string{first, second}, options)
		for _, variable := range env.ignored {
			require.NotContains(t, variable, "=", "a value would be logged")
		}
		for name, value := range env.settings {
			require.NotEmpty(t, name)
			require.NotEmpty(t, value)
		}
	})
}
