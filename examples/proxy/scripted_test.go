package main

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

// scriptedBroker answers the proxy's surveys, and hands every other connection to the test. It and
// the helpers below know only versions without tagged fields.
type scriptedBroker struct {
	addr  string
	links chan *scriptedLink
}

type scriptedLink struct {
	net.Conn
	first *received
}

type received struct {
	kmsg.Request
	correlationID int32
	clientID      string
}

func startScripted(t *testing.T) *scriptedBroker {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	b := &scriptedBroker{addr: listener.Addr().String(), links: make(chan *scriptedLink, 256)}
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

func (b *scriptedBroker) greet(conn net.Conn) {
	_ = conn.SetDeadline(time.Now().Add(testTimeout))
	req, err := readRequest(conn)
	if err == nil && req.clientID != "sluice-proxy" {
		b.links <- &scriptedLink{Conn: conn, first: req}
		return
	}
	if err == nil {
		_, _ = conn.Write(replyFrame(req, &kmsg.ApiVersionsResponse{ApiKeys: []kmsg.ApiVersionsResponseApiKey{{MaxVersion: 8}}}))
	}
	_ = conn.Close()
}

func (b *scriptedBroker) accept(t *testing.T) *scriptedLink {
	select {
	case link := <-b.links:
		t.Cleanup(func() { _ = link.Close() })
		return link
	case <-time.After(testTimeout):
		require.FailNow(t, "the proxy did not connect")
		return nil
	}
}

func (l *scriptedLink) next(t *testing.T) (req *received) {
	if req, l.first = l.first, nil; req != nil {
		return req
	}
	req, err := readRequest(l)
	require.NoError(t, err)
	return req
}

func (l *scriptedLink) reply(t *testing.T, to *received, resp kmsg.Response) {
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

func readRequest(src io.Reader) (*received, error) {
	frame, err := readFrame(src)
	if err != nil {
		return nil, err
	}
	req := &received{Request: kmsg.RequestForKey(frame.Int16())}
	req.SetVersion(frame.Int16())
	req.correlationID, req.clientID = frame.Int32(), frame.String()
	return req, req.ReadFrom(frame.Src)
}

func replyFrame(to *received, resp kmsg.Response) []byte {
	resp.SetVersion(to.GetVersion())
	return kbin.AppendBytes(nil, resp.AppendTo(kbin.AppendInt32(nil, to.correlationID)))
}

func requestFrame(req kmsg.Request, correlationID int32) []byte {
	return kmsg.NewRequestFormatter(kmsg.FormatterClientID("test")).AppendRequest(nil, req, correlationID)
}

func send(t *testing.T, conn net.Conn, req kmsg.Request, correlationID int32) {
	_, err := conn.Write(requestFrame(req, correlationID))
	require.NoError(t, err)
}

func receive(t *testing.T, conn net.Conn, resp kmsg.Response) (correlationID int32) {
	frame, err := readFrame(conn)
	require.NoError(t, err)
	correlationID = frame.Int32()
	require.NoError(t, resp.ReadFrom(frame.Src))
	return correlationID
}

func requireClosed(t *testing.T, conn net.Conn) {
	t.Helper()
	_, err := conn.Read(make([]byte, 1))
	require.ErrorIs(t, err, io.EOF)
}

// write is a Produce request that the test can recognise by its partition.
func write(acks int16, topic string, partition int32, size int) *kmsg.ProduceRequest {
	return &kmsg.ProduceRequest{Version: 8, Acks: acks, Topics: []kmsg.ProduceRequestTopic{{
		Topic: topic, Partitions: []kmsg.ProduceRequestTopicPartition{{Partition: partition, Records: make([]byte, size)}},
	}}}
}

func (r *received) partition() int32 {
	return r.Request.(*kmsg.ProduceRequest).Topics[0].Partitions[0].Partition
}
