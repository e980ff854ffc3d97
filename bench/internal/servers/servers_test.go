package servers

import (
	"bytes"
	"encoding/binary"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/bench/internal/load"
)

const anyPort = "127.0.0.1:0"

func start(t *testing.T, cfg Config) Addrs {
	t.Helper()
	cfg.Listen = Addrs{Data: anyPort, Control: anyPort}
	server, err := Start(cfg)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, server.Stop()) })
	return server.Addrs
}

func forEachKind(t *testing.T, test func(t *testing.T, kind Kind)) {
	for _, kind := range []Kind{Sluice, Gnet, Goroutine, Kfake} {
		t.Run(string(kind), func(t *testing.T) { test(t, kind) })
	}
}

// requireAnswers makes two pipelined rounds on each of two connections.
func requireAnswers(t *testing.T, addr string, exchange load.Exchange) {
	t.Helper()
	fleet, err := load.Connect(t.Context(), addr, exchange, load.Shape{Connections: 2, Depth: 16})
	require.NoError(t, err)
	defer fleet.Close()
	result, err := fleet.Run(t.Context(), 0)
	require.NoError(t, err)
	require.EqualValues(t, 2*16, result.Requests)
}

// send writes one request on a new connection.
func send(t *testing.T, addr string, req kmsg.Request) net.Conn {
	t.Helper()
	conn, err := net.Dial("tcp", addr)
	require.NoError(t, err)
	t.Cleanup(func() { conn.Close() })
	require.NoError(t, conn.SetDeadline(time.Now().Add(10*time.Second)))
	_, err = conn.Write(new(kmsg.RequestFormatter).AppendRequest(nil, req, 7))
	require.NoError(t, err)
	return conn
}

func TestHeartbeatOnBothListeners(t *testing.T) {
	forEachKind(t, func(t *testing.T, kind Kind) {
		addrs := start(t, Config{Kind: kind, Work: 100})
		for version := range int16(maxVersion + 1) {
			requireAnswers(t, addrs.Data, load.Heartbeat(version, kind.HeartbeatErrorCode()))
			requireAnswers(t, addrs.Control, load.Heartbeat(version, kind.HeartbeatErrorCode()))
		}
	})
}

func TestRequestsThatSpanReads(t *testing.T) {
	forEachKind(t, func(t *testing.T, kind Kind) {
		requireAnswers(t, start(t, Config{Kind: kind}).Data, load.Typed(
			&kmsg.HeartbeatRequest{Group: strings.Repeat("g", 3*readBufferBytes)},
			&kmsg.HeartbeatResponse{ErrorCode: kind.HeartbeatErrorCode()},
		))
	})
}

func TestApiVersionsAdvertisesHeartbeat(t *testing.T) {
	forEachKind(t, func(t *testing.T, kind Kind) {
		addrs := start(t, Config{Kind: kind})
		for version := range int16(maxVersion + 1) {
			conn := send(t, addrs.Data, &kmsg.ApiVersionsRequest{
				Version: version, ClientSoftwareName: "test", ClientSoftwareVersion: "1",
			})
			var header struct{ Length, CorrelationID int32 }
			require.NoError(t, binary.Read(conn, binary.BigEndian, &header))
			require.EqualValues(t, 7, header.CorrelationID)
			body := make([]byte, header.Length-4)
			_, err := io.ReadFull(conn, body)
			require.NoError(t, err)

			resp := kmsg.ApiVersionsResponse{Version: version}
			require.NoError(t, resp.ReadFrom(body))
			require.Zero(t, resp.ErrorCode)
			require.Contains(t, resp.ApiKeys, heartbeatVersions)
		}
	})
}

func TestUnsupportedVersionClosesTheConnection(t *testing.T) {
	forEachKind(t, func(t *testing.T, kind Kind) {
		conn := send(t, start(t, Config{Kind: kind}).Data, &kmsg.HeartbeatRequest{Version: maxVersion + 1})
		_, err := conn.Read(make([]byte, 1))
		require.ErrorIs(t, err, io.EOF)
	})
}

func TestAddressInUse(t *testing.T) {
	forEachKind(t, func(t *testing.T, kind Kind) {
		taken := start(t, Config{Kind: kind}).Data
		_, err := Start(Config{Kind: kind, Listen: Addrs{Data: anyPort, Control: taken}})
		require.ErrorContains(t, err, "address already in use")
	})
}

func TestSluiceEchoesOnItsRawRoute(t *testing.T) {
	requireAnswers(t, start(t, Config{Kind: Sluice, NoYield: true}).Data, load.Echo(EchoKey, []byte("hello")))
}

// A peer that allocated more than it must would flatter Sluice.
func TestResponderAllocatesOnlyTheDecodedStrings(t *testing.T) {
	req := &kmsg.HeartbeatRequest{Version: maxVersion, Group: "group", MemberID: "member"}
	in := bytes.Repeat(new(kmsg.RequestFormatter).AppendRequest(nil, req, 1), 16)
	out := make([]byte, 0, 1024)
	var err error
	allocations := testing.AllocsPerRun(10, func() { _, _, err = responder{}.answerAll(out, in) })
	require.NoError(t, err)
	require.LessOrEqual(t, allocations, 2.0*16)
}
