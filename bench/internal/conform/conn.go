package conform

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/bench/internal/target"
)

// silence is how long a connection is watched for a reply that must not come yet.
const silence = 200 * time.Millisecond

// conn is a connection on which a case writes exactly the bytes that it wants.
type conn struct {
	net.Conn
	t      *trial
	lastID int32
}

// dial returns a new connection, logged in if the target needs that.
func (t *trial) dial(addr string) *conn { return t.dialAs(t.server, addr) }

func (t *trial) dialAs(server target.Target, addr string) *conn {
	socket, err := server.Dial(t.ctx, addr)
	t.must("connect", err)
	context.AfterFunc(t.ctx, func() { socket.Close() })
	c := &conn{Conn: socket, t: t}
	t.conns = append(t.conns, c)
	return c
}

// to returns the case's usual connection to a broker.
func (t *trial) to(addr string) *conn {
	if t.shared[addr] == nil {
		t.shared[addr] = t.dial(addr)
	}
	return t.shared[addr]
}

func (t *trial) bootstrap() *conn { return t.to(t.server.Addr) }

// call sends req, in the case's version of its API, and waits for the reply.
func call[R kmsg.Response](c *conn, req target.Request[R]) R { return start(c, req)() }

// start sends req, and returns what waits for the reply.
func start[R kmsg.Response](c *conn, req target.Request[R]) (wait func() R) {
	frame, wait := prepare(c, req)
	c.write(frame)
	return wait
}

// prepare leaves the sending to the caller.
func prepare[R kmsg.Response](c *conn, req target.Request[R]) (frame []byte, wait func() R) {
	req.SetVersion(c.t.version(kmsg.Key(req.Key())))
	c.lastID++
	id := c.lastID
	return target.AppendFrame(nil, req, id), func() R {
		resp := req.ResponseKind()
		c.receive(id, resp)
		return resp.(R)
	}
}

func (c *conn) write(data []byte) {
	_, err := c.Write(data)
	c.t.must("write", err)
}

func (c *conn) readFrame(what string) []byte {
	var prefix [4]byte
	_, err := io.ReadFull(c, prefix[:])
	c.t.must("no reply to "+what, err)
	length := binary.BigEndian.Uint32(prefix[:])
	c.t.check(length <= target.MaxReplyBytes, "the reply to %s claims to have %d bytes", what, length)
	frame := make([]byte, length)
	_, err = io.ReadFull(c, frame)
	c.t.must("half a reply to "+what, err)
	return frame
}

// receive checks the correlation id, and that the reply is neither shorter nor longer than its schema.
func (c *conn) receive(id int32, resp kmsg.Response) {
	key := kmsg.Key(resp.Key())
	what := fmt.Sprintf("%s v%d", target.APIName(key), resp.GetVersion())
	frame := c.readFrame(what)
	c.t.check(len(frame) > 4, "the reply to %s has only %d bytes", what, len(frame))
	equal(c.t, "the correlation id of the reply to "+what, int32(binary.BigEndian.Uint32(frame)), id)
	c.t.must("decode the reply to "+what, target.Decode(frame[4:], resp))
	// kmsg ignores a surplus, so the last byte counts only if the reply does not decode without it.
	shorter := key.Response()
	shorter.SetVersion(resp.GetVersion())
	c.t.check(target.Decode(frame[4:len(frame)-1], shorter) != nil, "the reply to %s has bytes after its last field", what)
}

// expectClose requires the server to close the connection without sending anything more.
func (c *conn) expectClose(after string) {
	n, err := c.Read(make([]byte, 1))
	c.t.check(n == 0, "the server answered %s, and should have closed the connection", after)
	c.t.check(!errors.Is(err, net.ErrClosed), "the server left the connection open after %s", after)
}

// expectSilence requires that nothing arrives for a moment.
func (c *conn) expectSilence(what string) {
	c.t.must("set a deadline", c.SetReadDeadline(time.Now().Add(silence)))
	n, err := c.Read(make([]byte, 1))
	c.t.check(n == 0, "%s was answered too soon", what)
	if !errors.Is(err, os.ErrDeadlineExceeded) {
		c.t.must("while "+what+" waited", err)
	}
	c.t.must("clear the deadline", c.SetReadDeadline(time.Time{}))
}

func apiVersionsRequest() *kmsg.ApiVersionsRequest {
	req := kmsg.NewPtrApiVersionsRequest()
	req.ClientSoftwareName, req.ClientSoftwareVersion = "sluice-conform", "1"
	return req
}

// ping requires that the connection still works, and that no other reply was waiting on it.
func (c *conn) ping() { c.t.code("ApiVersions", call(c, apiVersionsRequest()).ErrorCode, nil) }
