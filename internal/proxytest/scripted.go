package proxytest

import (
	"encoding/binary"
	"io"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Scripted answers the proxy's surveys, and hands every other connection to the test. It and
// the helpers below know only versions without tagged fields.
type Scripted struct {
	Addr  string
	links chan *Link
}

// Link is a connection from the proxy.
type Link struct {
	net.Conn
	first *Received
}

// Received is a request that the proxy has forwarded.
type Received struct {
	kmsg.Request
	correlationID int32
	ClientID      string
}

// StartScripted listens until the test ends.
func StartScripted(t *testing.T) *Scripted {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	b := &Scripted{Addr: listener.Addr().String(), links: make(chan *Link, 256)}
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go b.greet(conn)
		}
	}()
	return b
}

func (b *Scripted) greet(conn net.Conn) {
	_ = conn.SetDeadline(time.Now().Add(Timeout))
	req, err := readRequest(conn)
	if err == nil && req.ClientID != "sluice-proxy" {
		b.links <- &Link{Conn: conn, first: req}
		return
	}
	if err == nil {
		_, _ = conn.Write(replyFrame(req, &kmsg.ApiVersionsResponse{ApiKeys: []kmsg.ApiVersionsResponseApiKey{{MaxVersion: 8}}}))
	}
	_ = conn.Close()
}

// Accept waits for the next connection that the proxy makes for a client.
func (b *Scripted) Accept(t *testing.T) *Link {
	select {
	case link := <-b.links:
		t.Cleanup(func() { _ = link.Close() })
		return link
	case <-time.After(Timeout):
		require.FailNow(t, "the proxy did not connect")
		return nil
	}
}

// Next reads a request.
func (l *Link) Next(t *testing.T) (req *Received) {
	if req, l.first = l.first, nil; req != nil {
		return req
	}
	req, err := readRequest(l)
	require.NoError(t, err)
	return req
}

// Reply answers a request.
func (l *Link) Reply(t *testing.T, to *Received, resp kmsg.Response) {
	_, err := l.Write(replyFrame(to, resp))
	require.NoError(t, err)
}

func readFrame(src io.Reader) (*kbin.Reader, error) {
	var size uint32
	if err := binary.Read(src, binary.BigEndian, &size); err != nil {
		return nil, err
	}
	frame := make([]byte, size)
	_, err := io.ReadFull(src, frame)
	return &kbin.Reader{Src: frame}, err
}

func readRequest(src io.Reader) (*Received, error) {
	frame, err := readFrame(src)
	if err != nil {
		return nil, err
	}
	req := &Received{Request: kmsg.RequestForKey(frame.Int16())}
	req.SetVersion(frame.Int16())
	req.correlationID, req.ClientID = frame.Int32(), frame.String()
	return req, req.ReadFrom(frame.Src)
}

func replyFrame(to *Received, resp kmsg.Response) []byte {
	resp.SetVersion(to.GetVersion())
	return kbin.AppendBytes(nil, resp.AppendTo(kbin.AppendInt32(nil, to.correlationID)))
}

// RequestFrame encodes a request with its length and header.
func RequestFrame(req kmsg.Request, correlationID int32) []byte {
	return kmsg.NewRequestFormatter(kmsg.FormatterClientID("test")).AppendRequest(nil, req, correlationID)
}

// Send writes a request.
func Send(t *testing.T, conn net.Conn, req kmsg.Request, correlationID int32) {
	_, err := conn.Write(RequestFrame(req, correlationID))
	require.NoError(t, err)
}

// Receive reads a reply into resp, whose version must be set.
func Receive(t *testing.T, conn net.Conn, resp kmsg.Response) (correlationID int32) {
	frame, err := readFrame(conn)
	require.NoError(t, err)
	correlationID = frame.Int32()
	require.NoError(t, resp.ReadFrom(frame.Src))
	return correlationID
}

// RequireClosed requires that the next thing to come is the end of the stream.
func RequireClosed(t *testing.T, conn net.Conn) {
	t.Helper()
	_, err := conn.Read(make([]byte, 1))
	require.ErrorIs(t, err, io.EOF)
}

// Write is a Produce request that the test can recognise by its partition.
func Write(acks int16, topic string, partition int32, size int) *kmsg.ProduceRequest {
	return &kmsg.ProduceRequest{Version: 8, Acks: acks, Topics: []kmsg.ProduceRequestTopic{{
		Topic: topic, Partitions: []kmsg.ProduceRequestTopicPartition{{Partition: partition, Records: make([]byte, size)}},
	}}}
}

// Partition returns the partition of a request made by Write.
func (r *Received) Partition() int32 {
	return r.Request.(*kmsg.ProduceRequest).Topics[0].Partitions[0].Partition
}
