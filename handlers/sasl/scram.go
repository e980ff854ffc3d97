package sasl

import (
	"bytes"
	"context"
	"crypto"
	"crypto/hmac"
	"crypto/pbkdf2"
	"crypto/rand"
	_ "crypto/sha256" // for crypto.Hash
	_ "crypto/sha512"
	"crypto/subtle"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"

	"github.com/sluice/sluice/handlers"
)

// Hash chooses between the two SCRAM mechanisms.
type Hash uint8

// The hashes that Kafka clients know.
const (
	SHA256 Hash = iota
	SHA512
)

// Mechanism returns the name that clients use, such as "SCRAM-SHA-256".
func (h Hash) Mechanism() string { return "SCRAM-" + h.function().String() }

func (h Hash) function() crypto.Hash { return [...]crypto.Hash{crypto.SHA256, crypto.SHA512}[h] }

func (h Hash) mac(key []byte, message string) []byte {
	mac := hmac.New(h.function().New, key)
	mac.Write([]byte(message))
	return mac.Sum(nil)
}

func (h Hash) sum(data []byte) []byte {
	digest := h.function().New()
	digest.Write(data)
	return digest.Sum(nil)
}

// Credential is what a server stores for a SCRAM user. The password cannot be read from it.
type Credential struct {
	Salt                 []byte
	Iterations           int
	StoredKey, ServerKey []byte
}

const (
	iterations    = 4096 // Kafka's default
	saltBytes     = 24
	maxScramBytes = 4 << 10
)

// NewCredential derives a credential with a fresh salt. As in Kafka, the password's bytes are
// used as they are, without SASLprep.
func NewCredential(h Hash, password string) (Credential, error) {
	salt := make([]byte, saltBytes)
	rand.Read(salt)
	return h.derive(password, salt)
}

func (h Hash) derive(password string, salt []byte) (Credential, error) {
	salted, err := pbkdf2.Key(h.function().New, password, salt, iterations, h.function().Size())
	if err != nil {
		return Credential{}, err
	}
	return FromSaltedPassword(h, salted, salt, iterations), nil
}

// FromSaltedPassword derives a credential from what a client sends in AlterUserScramCredentials.
func FromSaltedPassword(h Hash, salted, salt []byte, iterations int) Credential {
	return Credential{
		Salt: bytes.Clone(salt), Iterations: iterations,
		StoredKey: h.sum(h.mac(salted, "Client Key")), ServerKey: h.mac(salted, "Server Key"),
	}
}

// decoyKey makes the salts shown for unknown users, which must not change from one attempt to the next.
var decoyKey = []byte(rand.Text())

func (h Hash) decoySalt(user string) []byte { return h.mac(decoyKey, user)[:saltBytes] }

// Scram returns SCRAM-SHA-256 or SCRAM-SHA-512 (RFC 5802), without channel binding. Lookup runs on
// a goroutine of its own. An unknown user is taken through the whole exchange with a made-up salt.
func Scram(h Hash, lookup func(ctx context.Context, user string) (Credential, bool)) handlers.Mechanism {
	return scramBy(h, func(ctx context.Context, _ Hash, user string) (Credential, bool, error) {
		credential, found := lookup(ctx, user)
		return credential, found, nil
	})
}

// A Lookup finds a stored user's credential, and may block. After an error the client is not told that
// its password is wrong: see [handlers.ErrCannotCheck].
type Lookup func(ctx context.Context, h Hash, user string) (credential Credential, found bool, err error)

func scramBy(h Hash, lookup Lookup) handlers.Mechanism {
	return &mechanism{h.Mechanism(), func() handlers.Exchange {
		s := &scram{hash: h, lookup: lookup}
		return s.step
	}}
}

type scram struct {
	hash   Hash
	lookup Lookup

	user, gs2Header    string
	clientNonce, nonce string
	credential         Credential
	known              bool
	transcript         string // the first two messages, which the proof covers
}

var (
	errMalformedScram = errors.New("the message is malformed")
	unescapeName      = strings.NewReplacer("=2C", ",", "=3D", "=")
	encode            = base64.StdEncoding.EncodeToString
)

func (s *scram) step(ctx context.Context, token []byte) ([]byte, *handlers.Login, error) {
	if len(token) > maxScramBytes {
		return nil, nil, fmt.Errorf("the message is longer than %d bytes", maxScramBytes)
	}
	if s.transcript == "" {
		challenge, err := s.challenge(ctx, string(token))
		return []byte(challenge), nil, err
	}
	signature, err := s.verify(string(token))
	if err != nil {
		return nil, nil, err
	}
	return []byte(signature), &handlers.Login{User: s.user}, nil
}

// challenge answers "n,,n=user,r=nonce".
func (s *scram) challenge(ctx context.Context, message string) (string, error) {
	fields := strings.Split(message, ",")
	if len(fields) < 4 || (fields[0] != "n" && fields[0] != "y") {
		return "", errMalformedScram
	}
	name, hasName := strings.CutPrefix(fields[2], "n=")
	nonce, hasNonce := strings.CutPrefix(fields[3], "r=")
	if !hasName || !hasNonce || name == "" || nonce == "" {
		return "", errMalformedScram
	}
	if fields[1] != "" && fields[1] != "a="+name {
		return "", errImpersonation
	}
	s.user, s.gs2Header = unescapeName.Replace(name), fields[0]+","+fields[1]+","
	s.clientNonce, s.nonce = nonce, nonce+rand.Text()

	decoy := Credential{Salt: s.hash.decoySalt(s.user), Iterations: iterations, StoredKey: make([]byte, s.hash.function().Size())}
	var err error
	s.credential, s.known, err = s.lookup(ctx, s.hash, s.user)
	if err != nil {
		return "", fmt.Errorf("%w: %w", handlers.ErrCannotCheck, err)
	}
	if !s.known {
		s.credential = decoy
	}
	challenge := fmt.Sprintf("r=%s,s=%s,i=%d", s.nonce, encode(s.credential.Salt), s.credential.Iterations)
	s.transcript = message[len(s.gs2Header):] + "," + challenge
	return challenge, nil
}

// verify answers "c=binding,r=nonce,p=proof".
func (s *scram) verify(message string) (string, error) {
	signed, encodedProof, _ := strings.Cut(message, ",p=")
	proof, err := base64.StdEncoding.DecodeString(encodedProof)
	fields := strings.Split(signed, ",")
	if err != nil || len(proof) != s.hash.function().Size() || len(fields) < 2 || fields[0] != "c="+encode([]byte(s.gs2Header)) {
		return "", errMalformedScram
	}
	// Older librdkafka, and so kcat 1.7.1, puts its own nonce in front of the combined one.
	if fields[1] != "r="+s.nonce && fields[1] != "r="+s.clientNonce+s.nonce {
		return "", errors.New("the nonce is not the one that was sent")
	}
	transcript := s.transcript + "," + signed
	clientKey := s.hash.mac(s.credential.StoredKey, transcript)
	subtle.XORBytes(clientKey, clientKey, proof)
	if !hmac.Equal(s.hash.sum(clientKey), s.credential.StoredKey) || !s.known {
		return "", errWrongPassword(s.user)
	}
	return "v=" + encode(s.hash.mac(s.credential.ServerKey, transcript)), nil
}
