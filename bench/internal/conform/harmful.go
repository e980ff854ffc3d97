package conform

import (
	"bytes"
	"encoding/binary"
	"errors"
	"os"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"
)

// harmfulRules could crash a fragile server, fill its memory, or get the client's address banned.
func harmfulRules() []Case {
	cases := []Case{
		closes("wire/oversize-frame", "a length of 2 GiB", func([]byte) []byte { return []byte{0x7f, 0xff, 0xff, 0xff, 0, 3} }),
		closes("wire/negative-length", "a negative length", func([]byte) []byte { return []byte{0xff, 0xff, 0xff, 0xfe, 0, 3} }),
		closes("wire/short-header", "a frame too short for a header", func([]byte) []byte { return []byte{0, 0, 0, 2, 0, 3} }),
		closes("wire/tls-hello", "the start of a TLS handshake in place of a request", func([]byte) []byte { return []byte{0x16, 3, 1, 2, 0, 1} }),
		closes("wire/unknown-api", "an unknown API key", func(frame []byte) []byte {
			binary.BigEndian.PutUint16(frame[4:], 31_999)
			return frame
		}),
		closes("wire/unknown-version", "a version that is not advertised", func(frame []byte) []byte {
			binary.BigEndian.PutUint16(frame[6:], 999)
			return frame
		}),
		closes("wire/short-body", "a body that ends too soon", func(frame []byte) []byte {
			binary.BigEndian.PutUint32(frame, uint32(len(frame)-4-2))
			return frame[:len(frame)-2]
		}),
		closes("wire/huge-array", "an array that claims two billion items", func(frame []byte) []byte {
			binary.BigEndian.PutUint32(frame[len(frame)-4:], 2_000_000_000)
			return frame
		}),
		rule("wire/unread-replies", "a client that sends and never reads is held back before 256 MiB, and others are still served", unreadReplies),
		rule("SaslAuthenticate/unknown-user", "a failed login gets SASL_AUTHENTICATION_FAILED, and then the connection is closed", unknownUser),
	}
	for i := range cases {
		cases[i].Harmful = true
	}
	return cases
}

// closes sends what spoil makes of a Metadata v1 request for no topics.
func closes(name, what string, spoil func(frame []byte) []byte) Case {
	return rule(name, what+" closes that connection, and no other", func(t *trial) {
		t.use(kmsg.Metadata, 1)
		t.bootstrap().ping()
		c := t.dial(t.server.Addr)
		frame, _ := prepare(c, metadataRequest())
		c.write(spoil(frame))
		c.expectClose(what)
		t.bootstrap().ping()
	})
}

func unreadReplies(t *trial) {
	c := t.dial(t.server.Addr)
	frame, _ := prepare(c, apiVersionsRequest())
	burst := bytes.Repeat(frame, 1000)
	for sent := 0; ; sent += len(burst) {
		t.check(sent < 256<<20, "the server took 256 MiB of requests")
		t.must("set a deadline", c.SetWriteDeadline(time.Now().Add(2*silence)))
		if _, err := c.Write(burst); err != nil {
			if !errors.Is(err, os.ErrDeadlineExceeded) {
				t.differs("the connection was closed, not held back")
			}
			break
		}
	}
	t.bootstrap().ping()
}

func unknownUser(t *trial) {
	c, user := t.stranger(), t.newName()
	mechanism := plain.Auth{User: user, Pass: "wrong"}.AsMechanism()
	switch t.server.SASL.Name() {
	case "SCRAM-SHA-256":
		mechanism = scram.Auth{User: user, Pass: "wrong"}.AsSha256Mechanism()
	case "SCRAM-SHA-512":
		mechanism = scram.Auth{User: user, Pass: "wrong"}.AsSha512Mechanism()
	}
	t.need(kmsg.SASLHandshake, 1)
	t.code("the login", c.logIn(mechanism).ErrorCode, kerr.SaslAuthenticationFailed)
	c.expectClose("a failed login")
}
