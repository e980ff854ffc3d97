// Package load generates traffic and checks every byte of every reply.
//
// Requests and the replies they should get are encoded once. A round trip then
// costs a write, a read and a comparison, and allocates nothing.
package load

import (
	"crypto/tls"
	"crypto/x509"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const clientID = "bench"

// Offsets within a frame.
const (
	requestCorrelationID = 8
	replyCorrelationID   = 4
	replyBody            = 8
)

// Exchange is a request and the only reply that is right for it, as whole
// frames with a correlation id of zero.
type Exchange struct {
	request, reply []byte
	tls            *tls.Config
}

// OverTLS returns the exchange carried by TLS, to a server with the given certificate in DER form.
func (e Exchange) OverTLS(certificate []byte) (Exchange, error) {
	cert, err := x509.ParseCertificate(certificate)
	if err != nil {
		return e, err
	}
	e.tls = &tls.Config{RootCAs: x509.NewCertPool(), ServerName: "localhost"}
	e.tls.RootCAs.AddCert(cert)
	return e, nil
}

// Typed is the exchange of two kmsg messages, whose versions must be set.
func Typed(req kmsg.Request, resp kmsg.Response) Exchange {
	var reply []byte
	// ApiVersions keeps the old header so that any client can read it (KIP-511).
	if resp.IsFlexible() && resp.Key() != kmsg.ApiVersions.Int16() {
		reply = append(reply, 0) // no tagged fields
	}
	return Exchange{
		request: kmsg.NewRequestFormatter(kmsg.FormatterClientID(clientID)).AppendRequest(nil, req, 0),
		reply:   replyFrame(resp.AppendTo(reply)),
	}
}

// Heartbeat is a small request that is answered with errorCode.
func Heartbeat(version, errorCode int16) Exchange {
	return Typed(
		&kmsg.HeartbeatRequest{Version: version, Group: "bench-group", Generation: 1, MemberID: "bench-member"},
		&kmsg.HeartbeatResponse{Version: version, ErrorCode: errorCode},
	)
}

// Echo sends body under version 0 of key and expects it back.
func Echo(key int16, body []byte) Exchange { return Raw(key, body, body) }

// Raw sends body under version 0 of key and expects reply.
func Raw(key int16, body, reply []byte) Exchange {
	request := kbin.AppendInt16(nil, key)
	request = kbin.AppendInt16(request, 0) // version
	request = kbin.AppendInt32(request, 0) // correlation id
	request = kbin.AppendString(request, clientID)
	return Exchange{request: kbin.AppendBytes(nil, append(request, body...)), reply: replyFrame(reply)}
}

func replyFrame(body []byte) []byte {
	return kbin.AppendBytes(nil, append(kbin.AppendInt32(nil, 0), body...))
}
