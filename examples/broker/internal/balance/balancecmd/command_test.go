package balancecmd

import (
	"net"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func invoke(t *testing.T, args string) (plan, report string, err error) {
	var (
		c              command
		stdout, stderr strings.Builder
	)
	if _, err = newParser(&c).Parse(strings.Fields(args)); err == nil {
		err = c.run(t.Context(), &stdout, &stderr)
	}
	return stdout.String(), stderr.String(), err
}

const offline = "--assignment testdata/assignment.json --brokers "

func TestPlanningOffline(t *testing.T) {
	plan, report, err := invoke(t, offline+"0:a,1:b,2:a,3:b")
	require.NoError(t, err)
	assert.Regexp(t, `^\{"version":1,"partitions":\[(\n  \{"topic":"orders","partition":\d,"replicas":\[\d,\d\]\},?)+\n\]\}\n$`, plan)
	assert.Regexp(t, `\n0 +a +4 -> 2 +3 -> 1 +2.8 GiB -> 1.\d GiB\n`, report)
	assert.Regexp(t, `\nreplicas +1e\+06 +0.5774 +0.0000\n`, report)
	assert.Regexp(t, `\nreads +200 +off +off\n`, report)
	assert.Regexp(t, `Replicas to copy: 4. Bytes to copy: 2.\d GiB.\n$`, report)

	_, report, err = invoke(t, offline+"0,1,2:\x1b[0m --max-moves 0 --cost disk=0 --cost topics=0,moves=1")
	require.NoError(t, err)
	assert.Regexp(t, `\n0 +- +4 -> 4 +3 -> 2 (?s:.*)\ndisk +0 +off +off\n(?s:.*)Replicas to copy: 0.`, report)
	assert.NotContains(t, report, "\x1b")

	_, report, err = invoke(t, offline+"0:a,1:b,2:a --drain 1 --allow-rack-sharing")
	require.NoError(t, err)
	assert.Regexp(t, `\n1 \(drain\) +b +4 -> 0 `, report)
}

func TestBadInputNamesItsCause(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	require.NoError(t, listener.Close())
	live := "--bootstrap-server " + listener.Addr().String()
	for args, want := range map[string]string{
		"":                                        "give either --bootstrap-server, or --assignment",
		"--assignment x":                          "--assignment and --brokers go together",
		"--assignment absent.json --brokers 0":    "absent.json: no such file",
		offline + "0,2":                           `testdata/assignment.json: line 2, column 3: partitions[0]: partition 0 of "orders" has a replica on unknown broker 1`,
		offline + "0,1,0":                         "broker 0 is listed twice",
		offline + "0,a:1":                         `"a:1" must be ID or ID:RACK`,
		offline + "0,1 --execute":                 "--execute needs --bootstrap-server",
		offline + "0,1 --drain 5":                 "no broker 5",
		offline + "0,1 --drain 1":                 "has 2 replicas, and 1 brokers would be left",
		offline + "0:a,1:b,2:a --drain 1":         "--allow-rack-sharing accepts that",
		offline + "0,1,2 --drain 1 --max-moves 3": "it takes 4 moves and the limit is 3",
		offline + "0,1 --cost cpu=1":              "--cost names no cost",
		offline + "0,1 --slop NaN":                "--slop must be",
		offline + "0,1 --max-time 0s":             "must be positive",
		"--bootstrap-server localhost":            "must be HOST:PORT",
		live:                                      "connection refused",
		live + " --throttle 5MB":                  "such as 1000000, 512KiB or 50MiB",
		live + " --tls-key k":                     "--tls-key needs --tls-cert",
		live + " --tls-ca command.go":             "holds no PEM certificate",
		live + " --sasl-mechanism PLAIN":          "needs --sasl-user",
	} {
		plan, _, err := invoke(t, args)
		require.ErrorContains(t, err, want, args)
		assert.Empty(t, plan)
	}
}

func TestRates(t *testing.T) {
	for text, want := range map[string]rate{"0": 0, "1000": 1000, "7B": 7, "1.5KiB": 1536, "50 MiB/s": 50 << 20} {
		var got rate
		require.NoError(t, got.UnmarshalText([]byte(text)))
		assert.Equal(t, want, got)
	}
	for _, text := range []string{"", "-1", "0.5", "Inf", "2PiB"} {
		assert.Error(t, new(rate).UnmarshalText([]byte(text)), text)
	}
}
