package settings

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"math"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/handlers/sasl"
	"github.com/sluice/sluice/internal/testcert"
	"github.com/sluice/sluice/planes"
	"github.com/sluice/sluice/planes/planestest"
)

const (
	stockFile = "testdata/server.properties"
	secret    = "hunter2"
)

func write(t *testing.T, content string) string {
	path := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func withFile(path string) Options {
	return Options{File: path, Listen: Address{Default: "127.0.0.1:0"}, ControlListen: Address{Default: "127.0.0.1:0"}}
}

func withLines(t *testing.T, lines ...string) Options {
	return withFile(write(t, strings.Join(lines, "\n")))
}

func load(t *testing.T, options Options) *Settings {
	s, err := Load(options)
	require.NoError(t, err)
	return s
}

func configOf(s *Settings) planes.Config {
	return s.Config(handlers.NewMux(), handlers.NewMux(), slog.New(slog.DiscardHandler))
}

func printed(t *testing.T, s *Settings) string {
	var text strings.Builder
	require.NoError(t, s.Print(&text))
	return text.String()
}

func TestStockFileLoads(t *testing.T) {
	s := load(t, withFile(stockFile))
	cfg := configOf(s)
	assert.Equal(t, []planes.Listener{{Name: "PLAINTEXT", Addr: ":9092", SendBufferBytes: 102400, ReceiveBufferBytes: 102400}}, cfg.Data.Listeners)
	assert.Equal(t, ":9093", cfg.Control.Listeners[0].Addr)
	assert.Contains(t, s.Warnings(), "log.retention.hours is ignored: Sluice has no such setting")
	host, port := s.Advertised("PLAINTEXT")
	assert.Equal(t, "localhost", host)
	assert.EqualValues(t, 9092, port)

	options := withFile(stockFile)
	options.Listen.Flag, options.ControlListen = "127.0.0.1:7", Address{}
	s = load(t, options)
	assert.Nil(t, configOf(s).Control)
	assert.Equal(t, "PLAINTEXT://127.0.0.1:7", s.Get("listeners"))
	assert.Contains(t, s.Warnings(), "the listener CONTROLLER is not opened: this program has no control plane")
}

func TestUntidyFilesMeanTheSame(t *testing.T) {
	clean, err := os.ReadFile(stockFile)
	require.NoError(t, err)
	want := printed(t, load(t, withFile(stockFile)))
	for name, text := range map[string]string{
		"CRLF":   strings.ReplaceAll(string(clean), "\n", "\r\n"),
		"BOM":    "\ufeff" + string(clean),
		"spaces": strings.NewReplacer("\n", " \t\n  ", "=", " = ", ",", " , ").Replace(string(clean)),
		"blanks": "\n\n" + string(clean) + "\n \n",
	} {
		assert.Equal(t, want, printed(t, load(t, withFile(write(t, text)))), name)
	}
	passwords, err := new(Settings).readUsers(write(t, "\ufeffalice = ${HOME} \r\n\r\nbob=a=b#c\\u0020\r\n"))
	require.NoError(t, err)
	assert.Equal(t, map[string]string{"alice": "${HOME}", "bob": "a=b#c "}, passwords)
}

func TestUntidyCertificatesMeanTheSame(t *testing.T) {
	path := testcert.NewCA(t).Server(t).Keystore
	want, err := readKeystore(path)
	require.NoError(t, err)
	clean, err := os.ReadFile(path)
	require.NoError(t, err)
	got, err := readKeystore(write(t, "\ufeff"+strings.ReplaceAll(string(clean), "\n", " \r\n")))
	require.NoError(t, err)
	assert.Equal(t, want.Certificate, got.Certificate)
}

func TestQuotedPasswordIsWarnedOf(t *testing.T) {
	s := load(t, withLines(t, "security.protocol=SASL_PLAINTEXT", "sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256",
		"sasl.users.file="+write(t, "alice=plain\nbob='"+secret+"'")))
	require.Len(t, s.Warnings(), 1)
	assert.Contains(t, s.Warnings()[0], "entry 2")
	assert.NotContains(t, s.Warnings()[0], secret)
}

func TestDefaultsAreTheFrameworks(t *testing.T) {
	want := planestest.StartConfig(t, planes.Config{
		Data: planes.Plane{Mux: handlers.NewMux()}, Control: &planes.Plane{Mux: handlers.NewMux()},
	}).Snapshot()
	got := planestest.StartConfig(t, configOf(load(t, withFile("")))).Snapshot()
	assert.Equal(t, want.Data.Limits, got.Data.Limits)
	assert.Equal(t, want.Control.Limits, got.Control.Limits)
}

func TestLimitsAndQuotas(t *testing.T) {
	options := withLines(t,
		"num.network.threads=2", "num.io.threads=99", "queued.max.requests=5", "queued.max.request.bytes=2097152",
		"max.overlapping.requests=6", "io.thread.yield.us=7", "socket.spin.enable=false", "connections.max.idle.ms=-1", "socket.read.timeout.ms=8",
		"socket.write.timeout.ms=9", "socket.close.grace.ms=10", "max.connections=11", "max.connection.creation.rate=12",
		"max.connections.per.ip=0", "max.connections.per.ip.overrides=127.0.0.1:13,[::1]:14",
		"quota.ips.<default>.connection_creation_rate=15", "max.handshakes=16", "connection.authentication.timeout.ms=17",
		"connection.failed.authentication.delay.ms=0", "sasl.server.max.receive.size=1800", "control.plane.num.io.threads=19",
		"quota.clients.my.app.request_percentage=25", "quota.producer_byte_rate=1e6",
		"quota.users.<default>.consumer_byte_rate=20", "quota.users.<default>.producer_byte_rate=21")
	options.Overrides = []string{"num.io.threads=3", " num.io.threads = 4", "quota.users.CN=a.b.clients.c.producer_byte_rate=unlimited"}
	s := load(t, options)
	cfg := configOf(s)
	assert.Empty(t, s.Warnings())
	assert.Equal(t, planes.Limits{
		Processors: 2, Workers: 4, QueuedRequests: 5, BudgetBytes: 2 << 20, MaxRequestBytes: 1 << 20, MaxOverlappingRequests: 6,
		NoSpin: true, YieldAfter: 7 * time.Microsecond, IdleTimeout: math.MaxInt64, ReadTimeout: 8 * time.Millisecond,
		WriteTimeout: 9 * time.Millisecond, CloseGrace: 10 * time.Millisecond, MaxConnections: 11, ConnectionsPerSecond: 12,
		MaxConnectionsPerAddress: -1, AddressOverrides: map[netip.Addr]int{netip.MustParseAddr("127.0.0.1"): 13, netip.IPv6Loopback(): 14},
		ConnectionsPerSecondPerAddress: 15, MaxHandshakes: 16, LoginTimeout: 17 * time.Millisecond, FailedLoginDelay: -1, MaxLoginBytes: 1800,
	}, cfg.Data.Limits)
	assert.Equal(t, 19, cfg.Control.Limits.Workers)
	assert.ElementsMatch(t, []handlers.Quota{
		{ClientID: "my.app", RequestTime: 0.25}, {BytesIn: 1e6}, {User: handlers.Each, BytesIn: 21, BytesOut: 20},
		{User: "CN=a.b", ClientID: "c", BytesIn: math.Inf(1)},
	}, cfg.Data.Quotas)
	assert.Equal(t, cfg.Data, configOf(load(t, withFile(write(t, printed(t, s))))).Data, "a printout loads as the same settings")

	_, err := new(kmsg.ApiVersionsRequest).RequestWith(t.Context(), planestest.StartConfig(t, configOf(load(t, withLines(t, "connections.max.idle.ms=-1")))))
	assert.NoError(t, err)
}

func TestEachListenerHasItsOwnSecurity(t *testing.T) {
	ca := testcert.NewCA(t)
	options := withLines(t,
		"listeners=outside://[::1]:1,INSIDE://127.0.0.1:2,ADMIN://:3", "control.plane.listener.name=admin", "inter.broker.listener.name=INSIDE",
		"listener.security.protocol.map=OUTSIDE:SASL_SSL,INSIDE:ssl,ADMIN:SASL_PLAINTEXT",
		"ssl.keystore.location="+ca.Server(t).Keystore, "sasl.users.file="+write(t, "alice="+secret),
		"sasl.enabled.mechanisms=plain,OAUTHBEARER", "connections.max.reauth.ms=5000",
		"listener.name.outside.plain.connections.max.reauth.ms=60000",
		"listener.name.outside.proxy.protocol.trusted.addresses=10.0.0.0/8, ::1", "listener.name.outside.max.connections=4",
		"listener.name.inside.ssl.client.auth=required", "listener.name.inside.ssl.truststore.location="+ca.CertFile,
		"listener.name.inside.ssl.enabled.protocols=TLSv1.3", "listener.name.admin.sasl.enabled.mechanisms=SCRAM-SHA-512")
	options.Mechanisms = []handlers.Mechanism{sasl.OAuthBearer(func(context.Context, string, map[string]string) (handlers.Login, error) {
		return handlers.Login{}, errors.New("unused")
	})}
	s := load(t, options)
	cfg := configOf(s)
	outside, inside, admin := cfg.Data.Listeners[0], cfg.Data.Listeners[1], cfg.Control.Listeners[0]

	assert.Equal(t, "[::1]:1", outside.Addr)
	assert.Equal(t, tls.NoClientCert, outside.TLS.ClientAuth)
	assert.Equal(t, []netip.Prefix{netip.MustParsePrefix("10.0.0.0/8"), netip.MustParsePrefix("::1/128")}, outside.TrustedProxies)
	assert.Equal(t, 4, outside.MaxConnections)
	assert.Equal(t, "OAUTHBEARER", outside.SASL.Mechanisms[1].Name())
	_, login, err := outside.SASL.Mechanisms[0].Start()(t.Context(), []byte("\x00alice\x00"+secret))
	require.NoError(t, err)
	assert.WithinDuration(t, time.Now().Add(time.Minute), login.Expires, 20*time.Second)
	assert.Zero(t, outside.SASL.Lifetime, "which would cut the mechanism's short")

	assert.Equal(t, tls.RequireAndVerifyClientCert, inside.TLS.ClientAuth)
	assert.True(t, ca.Pool.Equal(inside.TLS.ClientCAs))
	assert.EqualValues(t, tls.VersionTLS13, inside.TLS.MinVersion)
	assert.Nil(t, inside.SASL)
	assert.Equal(t, []bool{false, true}, []bool{outside.Exempt, inside.Exempt})

	assert.Nil(t, admin.TLS)
	assert.Equal(t, "SCRAM-SHA-512", admin.SASL.Mechanisms[0].Name())
	assert.Equal(t, 5*time.Second, admin.SASL.Lifetime)
	assert.NotContains(t, printed(t, s), secret)
}

func TestErrorsNameTheSettingAndNoSecret(t *testing.T) {
	ca := testcert.NewCA(t)
	ssl := "security.protocol=SSL\nssl.keystore.location=" + ca.Server(t).Keystore + "\n"
	login := "security.protocol=SASL_PLAINTEXT\nsasl.enabled.mechanisms=PLAIN\n"
	for _, c := range []struct{ file, want string }{
		{"num.io.threads=many", `num.io.threads="many": must be a whole number from 1 to 65536`},
		{"num.io.threads=", "num.io.threads"},
		{"control.plane.queued.max.requests=0", "control.plane.queued.max.requests"},
		{"socket.request.max.bytes=1000000000", "must not exceed queued.max.request.bytes"},
		{"connections.max.idle.ms=50", "must exceed connection.failed.authentication.delay.ms"},
		{"max.connections.per.ip=0", "would admit nobody"},
		{"max.connections.per.ip.overrides=7", "must be host:count"},
		{"quota.users.a.producer_rate=1", "quota.users.a.producer_rate"},
		{"quota.users.a.producer_byte_rate=NaN", "above 0"},
		{"listeners=PLAINTEXT://::1:9092", "brackets"},
		{"listeners=SSL://:1,ssl://:2", "names SSL twice"},
		{"listeners=INSIDE://:1", "no protocol for the listener INSIDE"},
		{"advertised.listeners=PLAINTEXT://0.0.0.0:1", "clients cannot connect"},
		{"advertised.listeners=OTHER://h:1", "OTHER is not among the listeners"},
		{"inter.broker.listener.name=CONTROLLER", "inter.broker.listener.name"},
		{"security.inter.broker.protocol=SSL", "security.inter.broker.protocol"},
		{"listener.security.protocol.map=CONTROL:SSL", "there is no listener CONTROL"},
		{"security.protocol=", "security.protocol"},
		{"security.protocol=SSL\nlisteners=PLAINTEXT://:1", "cannot be honoured"},
		{"security.protocol=SSL", "needs ssl.keystore.location"},
		{"ssl.client.auth=required", "applies to no SSL"},
		{"sasl.users.file=users", "applies to no SASL"},
		{"authorizer.class.name=StandardAuthorizer", "no authorizer"},
		{"super.users=User:admin", "super.users"},
		{"principal.builder.class=Mine", "principal.builder.class"},
		{"secruity.protocol=SSL", "did you mean security.protocol?"},
		{"sal.users.file=users", "did you mean sasl.users.file?"},
		{"=" + secret, "line 1"},
		{"a.b=\xff", "not UTF-8"},
		{strings.Repeat("#\n", maxFileBytes), "over the limit"},
		{ssl + "ssl.keystore.location=" + write(t, ""), "is empty"},
		{ssl + "ssl.keystore.type=JKS", "ssl.keystore.type"},
		{ssl + "ssl.keystore.location=" + write(t, "\xfe\xed\xfe\xed"), "JKS"},
		{ssl + "ssl.keystore.location=" + ca.CertFile, "must hold a private key"},
		{ssl + "ssl.keystore.location=-----BEGIN PRIVATE KEY----- " + secret, "holds PEM text"},
		{ssl + "ssl.key.password=" + secret, "ssl.key.password"},
		{ssl + "ssl.client.auth=required", "needs ssl.truststore.location"},
		{ssl + "ssl.client.auth=", "ssl.client.auth"},
		{ssl + "ssl.enabled.protocols=TLSv1.1", "ssl.enabled.protocols"},
		{ssl + "ssl.principal.mapping.rules=RULE:^CN=(.*)$/$1/", "ssl.principal.mapping.rules"},
		{ssl + "listener.name.sll.ssl.client.auth=required", "no listener's name is sll"},
		{"security.protocol=SASL_PLAINTEXT", "needs sasl.enabled.mechanisms"},
		{login, "needs sasl.users.file"},
		{login + "sasl.enabled.mechanisms=GSSAPI", "GSSAPI cannot be honoured"},
		{login + "sasl.enabled.mechanisms=OAUTHBEARER", "OAUTHBEARER cannot be honoured"},
		{login + "listener.name.sasl_plaintext.plain.sasl.jaas.config=" + secret, "plain.sasl.jaas.config must have the form"},
		{login + "sasl.users.file=" + write(t, ""), "lists no users"},
		{login + "sasl.users.file=" + write(t, "alice=\\\n\n"+secret), "entry 1"},
		{login + "sasl.users.file=" + write(t, "alice=x\n"+secret), "entry 2"},
		{login + "sasl.users.file=" + write(t, "alice="+secret+`\uZ`), "line 1"},
	} {
		_, err := Load(withFile(write(t, c.file)))
		if assert.ErrorContains(t, err, c.want, "%.200s", c.file) {
			assert.NotContains(t, err.Error(), secret)
		}
	}
}

func TestOwnAndUnknownSettings(t *testing.T) {
	options := withLines(t, "upstream.password="+secret, "password.encoder.secret="+secret, secret, "colour=red", "num.io.thread=1")
	options.Own = []Setting{
		{Name: "upstream.password", Secret: true},
		{Name: "paint", Alias: "colour"},
		{Name: "size", Default: "3", Check: func(string) error { return errors.New("must be left alone") }},
	}
	s := load(t, options)
	assert.Equal(t, []string{secret, "red", "3"}, []string{s.Get("upstream.password"), s.Get("paint"), s.Get("size")})
	assert.Contains(t, s.Warnings(), "num.io.thread is ignored: Sluice has no such setting; did you mean num.io.threads?")
	assert.Contains(t, printed(t, s), "\nupstream.password=[hidden]\n")
	assert.Contains(t, printed(t, s), "\n# ignored: password.encoder.secret=[hidden]\n")
	assert.NotContains(t, printed(t, s)+strings.Join(s.Warnings(), ""), secret)

	for override, want := range map[string]string{"size=4": `size="4": must be left alone`, secret: "override 1 is not in the form name=value"} {
		options.Overrides = []string{override}
		_, err := Load(options)
		assert.EqualError(t, err, want)
	}
}

func TestReloadAppliesWhatItCan(t *testing.T) {
	options := withLines(t, "listeners=PLAINTEXT://127.0.0.1:0")
	options.Own = []Setting{{Name: "fixed"}, {Name: "loose", Live: true}}
	s := load(t, options)
	server := planestest.StartConfig(t, configOf(s))
	reload := func(lines ...string) (needRestart []string) {
		require.NoError(t, os.WriteFile(options.File, []byte(strings.Join(lines, "\n")), 0o600))
		var err error
		s, needRestart, err = s.Reload()
		require.NoError(t, err)
		require.NoError(t, server.Reconfigure(configOf(s)))
		return needRestart
	}

	changes := []string{"listeners=PLAINTEXT://127.0.0.1:1", "num.io.threads=2", "socket.send.buffer.bytes=9999", "fixed=1", "loose=1", "request.log.slow.ms=0"}
	for range 2 { // what was held back is still outstanding
		assert.Equal(t, []string{"fixed", "listeners", "socket.send.buffer.bytes"}, reload(changes...))
	}
	assert.Equal(t, 2, server.Snapshot().Data.Limits.Workers)
	assert.Equal(t, []string{"", "1"}, []string{s.Get("fixed"), s.Get("loose")})

	assert.Empty(t, reload("listeners=PLAINTEXT://127.0.0.1:0,EXTRA://127.0.0.1:0", "listener.security.protocol.map=EXTRA:PLAINTEXT",
		"listener.name.extra.socket.send.buffer.bytes=9999"))
	assert.NotNil(t, server.Addr("EXTRA"))
	assert.Empty(t, reload("# nothing"))
	assert.Nil(t, server.Addr("EXTRA"))

	require.NoError(t, os.Truncate(options.File, 0))
	_, _, err := s.Reload()
	assert.ErrorContains(t, err, "is empty")
}

func TestReloadDoesNotPretendToTurnSecurityOn(t *testing.T) {
	options := withLines(t)
	s := load(t, options)
	text := "security.protocol=SSL\nssl.keystore.location=" + testcert.NewCA(t).Server(t).Keystore
	require.NoError(t, os.WriteFile(options.File, []byte(text), 0o600))
	_, _, err := s.Reload()
	assert.ErrorContains(t, err, "changing security.protocol needs a restart")
}

// lines hands a logger's output to the test.
type lines chan string

func (l lines) Write(p []byte) (int, error) {
	l <- string(p)
	return len(p), nil
}

func TestRequestLogNeedsNoDebugLogger(t *testing.T) {
	log := make(lines, 16)
	cfg := load(t, withLines(t, "request.log.enable=true")).Config(handlers.NewMux(), handlers.NewMux(), slog.New(slog.NewTextHandler(log, nil)))
	_, err := new(kmsg.ApiVersionsRequest).RequestWith(t.Context(), planestest.StartConfig(t, cfg))
	require.NoError(t, err)
	assert.Contains(t, <-log, "api=ApiVersions")
}
