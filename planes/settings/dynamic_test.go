package settings

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/internal/testcert"
)

func TestDynamicValuesBeatTheFileAndLeaveItAlone(t *testing.T) {
	users := write(t, "alice="+secret)
	options := withLines(t, plainListener, "sasl.users.file="+users, "num.io.threads=2", "max.connections.per.ip.overrides=[::1]:1")
	options.Own = []Setting{{Name: "size", Default: "1", Dynamic: true}}
	s := load(t, options)
	require.NoError(t, os.Remove(users))

	changed, err := s.With(map[string]string{
		"num.io.threads": " 3 ", "size": "4", "listener.name.sasl_plaintext.max.connections": "5", overridesName: "",
	})
	require.NoError(t, err)
	data := configOf(changed).Data
	assert.Equal(t, []any{3, "4", 5}, []any{data.Limits.Workers, changed.Get("size"), data.Listeners[0].MaxConnections})
	assert.Empty(t, data.Limits.AddressOverrides)
	assert.True(t, admits(t, data.Listeners[0].SASL.Mechanisms[0], "alice", secret))

	data = configOf(s).Data
	assert.Equal(t, []any{2, "1", 0}, []any{data.Limits.Workers, s.Get("size"), data.Listeners[0].MaxConnections})
	assert.Len(t, data.Limits.AddressOverrides, 1)
}

func TestWhatCannotChangeDynamicallySaysHowItCan(t *testing.T) {
	s := load(t, withLines(t))
	for _, c := range []struct{ name, value, want string }{
		{"num.io.threads", "0", "must be a whole number"},
		{"max.connections", "", "must be a whole number"},
		{perAddressName, "0", "would admit nobody"},
		{overridesName, "localhost:1", "looked up only in the settings file"},
		{"listener.name.controller.max.connections", "1", "one of the data plane's listeners"},
		{"listener.name.PLAINTEXT.max.connections", "1", "in lower case"},
		{"control.plane.max.connections", "1", "and reload that"},
		{jaasName, secret, "only for one listener"},
		{usersName, "users", "and reload that"},
		{"listener.name.controller.sasl.jaas.config", secret, "is the control plane's"},
		{"listener.name.plaintext.sasl.jaas.config", secret, "applies to no SASL"},
		{"listener.name.plaintext.ssl.keystore.location", t.TempDir(), "must be the path of a file"},
		{"listener.name.plaintext.ssl.keystore.location", write(t, secret), "applies to no SSL"},
		{listenersName, "PLAINTEXT://127.0.0.1:1", "only at a restart"},
		{listenersName, "PLAINTEXT://127.0.0.1:0,CONTROLLER://:0", "only at a restart"},
		{advertisedName, "PLAINTEXT://127.0.0.2:1", "must keep its place"},
		{"request.log.enable", "true", "and restart"},
		{"colour", secret, "there is no setting"},
	} {
		_, err := s.With(map[string]string{c.name: c.value})
		if assert.ErrorContains(t, err, c.want, c.name) {
			assert.NotContains(t, err.Error(), secret)
		}
	}
}

func TestDescriptionsHaveTypesAndHideSecrets(t *testing.T) {
	options := withLines(t, "password="+secret, "queued.max.requests=500")
	options.Own = []Setting{{Name: "password", Secret: true}, {Name: "bytes", Default: "3000000000"}}
	described := map[string][]any{}
	for _, d := range load(t, options).Describe() {
		described[d.Name] = []any{d.Value, d.Type, d.Given}
	}
	assert.Subset(t, described, map[string][]any{
		"password":            {hidden, kmsg.ConfigTypePassword, true},
		"bytes":               {"3000000000", kmsg.ConfigTypeLong, false},
		"queued.max.requests": {"500", kmsg.ConfigTypeInt, true},
		"request.log.enable":  {"false", kmsg.ConfigTypeBoolean, false},
		listenersName:         {"PLAINTEXT://127.0.0.1:0,CONTROLLER://127.0.0.1:0", kmsg.ConfigTypeList, true},
	})
}

func TestAControlListenerOnlyRereadsItsCertificate(t *testing.T) {
	const name = "listener.name.controller." + keystoreName
	ca := testcert.NewCA(t)
	old, renewed := ca.Server(t), ca.Server(t)
	s := load(t, withLines(t, protocolMapName+"=CONTROLLER:SSL", keystoreName+"="+old.Keystore))
	_, err := s.With(map[string]string{name: renewed.Keystore})
	require.ErrorContains(t, err, "is the control plane's")
	_, err = s.With(map[string]string{protocolMapName: "CONTROLLER:PLAINTEXT"})
	require.ErrorContains(t, err, "only at a restart")

	require.NoError(t, os.Rename(renewed.Keystore, old.Keystore))
	next, err := s.With(map[string]string{name: old.Keystore})
	require.NoError(t, err)
	assert.True(t, renewed.TLS.Leaf.Equal(configOf(next).Control.Listeners[0].TLS.Certificates[0].Leaf))
}

// However the listeners are changed, the two by which servers reach each other stay as they were.
func FuzzWithListeners(f *testing.F) {
	const both = "PLAINTEXT://127.0.0.1:0,CONTROLLER://127.0.0.1:0"
	f.Add(both+",extra://[::1]:0", "CONTROLLER:PLAINTEXT,EXTRA:PLAINTEXT", "EXTRA://example.com:9092")
	f.Add("EXTRA://:0,"+both, "CONTROLLER:PLAINTEXT,EXTRA:PLAINTEXT", "")
	f.Add(" , ", "", "")
	s, err := Load(withFile(""))
	require.NoError(f, err)
	f.Fuzz(func(t *testing.T, listeners, protocols, advertised string) {
		next, err := s.With(map[string]string{
			listenersName: listeners, protocolMapName: protocols, advertisedName: advertised,
		})
		if err == nil {
			assert.Equal(t, configOf(s).Control.Listeners, configOf(next).Control.Listeners)
			assert.Equal(t, configOf(s).Data.Listeners[0], configOf(next).Data.Listeners[0])
		}
	})
}
