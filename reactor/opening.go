package reactor

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"net"

	"github.com/pires/go-proxyproto"

	"github.com/sluice/sluice/requestchannel"
)

// What comes before a connection's first request is peeked at until it is whole. The kernel holds
// it meanwhile, so a client that stalls there costs no memory and no goroutine.
const (
	maxProxyV1Bytes   = 107
	proxyV2FixedBytes = 16
	maxProxyV2Bytes   = 4 << 10
	tlsHeaderBytes    = 5
	maxTLSRecordBytes = tlsHeaderBytes + 16<<10
)

// establish takes a socket as far towards stateOpen as the bytes that have arrived allow.
func (p *processor) establish(s *socket) {
	if s.conn.Flags()&(requestchannel.Draining|requestchannel.Aborted) != 0 {
		s.conn.Abort(requestchannel.Shutdown, nil)
		return
	}
	if s.state == stateProxyHeader {
		p.readProxyHeader(s)
	}
	if s.state == stateHello {
		p.awaitHello(s)
	}
	if s.state == stateHandshake {
		s.tls.pump(p.scratch)
	}
	if s.state == stateOpen {
		s.readable = true
		s.conn.Establish()
	}
}

// awaitMore is called when a peek came up short.
func (s *socket) awaitMore() {
	if s.readable = false; s.peerClosed {
		s.conn.Abort(requestchannel.ClientClosed, nil)
	}
}

func (p *processor) readProxyHeader(s *socket) {
	arrived := s.peek(p.scratch[:maxProxyV2Bytes])
	length, err := proxyHeaderLength(arrived)
	if err == nil && length == 0 {
		s.awaitMore()
		return
	}
	var source, destination *net.TCPAddr
	if err == nil {
		_, _ = s.Read(arrived[:length]) // uses up the bytes just seen
		source, destination, err = proxiedAddresses(arrived[:length])
	}
	if err != nil {
		s.conn.Abort(requestchannel.BadProxyHeader, err)
		return
	}
	peer := s.conn.Peer
	if source != nil {
		peer.Remote, peer.Local = source, destination
		s.conn.SetPeer(peer)
	}
	if refused := p.reactor.admission.admitAddress(addressOf(peer.Remote)); refused != nil {
		s.conn.Abort(refused.reason, refused.cause)
		return
	}
	s.address, s.state = addressOf(peer.Remote), s.listener.config.Load().stateAfterProxy()
}

// proxiedAddresses returns nil addresses if a whole header says to keep the socket's own.
func proxiedAddresses(whole []byte) (source, destination *net.TCPAddr, err error) {
	// The rest of a LOCAL header is to be skipped, whatever family it names. The parser would check it.
	const v2Local = 0x20
	if bytes.HasPrefix(whole, proxyproto.SIGV2) && whole[len(proxyproto.SIGV2)] == v2Local {
		return nil, nil, nil
	}
	header, err := proxyproto.Read(bufio.NewReader(bytes.NewReader(whole)))
	if err != nil {
		return nil, nil, err
	}
	if source, destination, ok := header.TCPAddrs(); ok && header.Command.IsProxy() {
		return source, destination, nil
	}
	return nil, nil, nil
}

// proxyHeaderLength returns the size of the PROXY header that data starts with, or 0 if more is needed.
func proxyHeaderLength(data []byte) (int, error) {
	couldBe := func(signature []byte) bool {
		return bytes.HasPrefix(data, signature) || bytes.HasPrefix(signature, data)
	}
	switch {
	case couldBe(proxyproto.SIGV1):
		if end := bytes.IndexByte(data[:min(len(data), maxProxyV1Bytes)], '\n'); end >= 0 {
			return end + 1, nil
		}
		if len(data) >= maxProxyV1Bytes {
			return 0, fmt.Errorf("the PROXY v1 header is longer than %d bytes", maxProxyV1Bytes)
		}
	case !couldBe(proxyproto.SIGV2):
		return 0, errors.New("the address is a trusted proxy's, so its connections must start with a PROXY header")
	case len(data) >= proxyV2FixedBytes:
		length := proxyV2FixedBytes + int(binary.BigEndian.Uint16(data[proxyV2FixedBytes-2:]))
		if length > maxProxyV2Bytes {
			return 0, fmt.Errorf("the PROXY v2 header has %d bytes; the limit is %d", length, maxProxyV2Bytes)
		}
		if len(data) >= length {
			return length, nil
		}
	}
	return 0, nil
}

func (p *processor) awaitHello(s *socket) {
	const handshakeRecord = 0x16
	arrived := s.peek(p.scratch[:maxTLSRecordBytes])
	switch {
	case len(arrived) > 0 && arrived[0] != handshakeRecord:
		s.conn.Abort(requestchannel.TLSFailed, errors.New("the listener expects TLS, and the client sent something else"))
	case len(arrived) < tlsHeaderBytes,
		len(arrived) < min(tlsHeaderBytes+int(binary.BigEndian.Uint16(arrived[3:])), maxTLSRecordBytes):
		s.awaitMore()
	default:
		s.state, s.readable = stateHandshake, true
		s.tls = newTLSLayer(s, s.listener.config.Load().TLS, p.reactor.handshakes)
	}
}
