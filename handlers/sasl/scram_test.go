package sasl_test

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/pbkdf2"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/base64"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	franzsasl "github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/handlers/sasl"
)

// attempt is a SCRAM-SHA-256 exchange after its first round, whose client can sign anything.
type attempt struct {
	exchange                handlers.Exchange
	transcript              string
	nonce, salt, iterations string
}

func begin(t *testing.T, m handlers.Mechanism, user string) *attempt {
	t.Helper()
	a, first := &attempt{exchange: m.Start()}, "n="+user+",r=mine"
	challenge, login, err := a.exchange(t.Context(), []byte("n,,"+first))
	require.NoError(t, err)
	require.Nil(t, login)
	require.Regexp(t, `^r=mine[^,]{20,},s=[^,]+,i=\d+$`, string(challenge))
	fields := strings.Split(string(challenge), ",")
	a.transcript, a.nonce, a.salt, a.iterations = first+","+string(challenge), fields[0][2:], fields[1][2:], fields[2][2:]
	return a
}

// prove returns the proof attribute for a final message, and the signature that the server owes.
func (a *attempt) prove(t *testing.T, secret, message string) (proof, serverSignature string) {
	t.Helper()
	mac := func(key []byte, text string) []byte {
		h := hmac.New(sha256.New, key)
		h.Write([]byte(text))
		return h.Sum(nil)
	}
	salt, err := base64.StdEncoding.DecodeString(a.salt)
	require.NoError(t, err)
	salted, err := pbkdf2.Key(sha256.New, secret, salt, 4096, sha256.Size)
	require.NoError(t, err)
	key, signed := mac(salted, "Client Key"), a.transcript+","+message
	stored := sha256.Sum256(key)
	subtle.XORBytes(key, key, mac(stored[:], signed))
	encode := base64.StdEncoding.EncodeToString
	return ",p=" + encode(key), "v=" + encode(mac(mac(salted, "Server Key"), signed))
}

func TestScramServesFranzGo(t *testing.T) {
	for hash, client := range map[sasl.Hash]func(scram.Auth) franzsasl.Mechanism{
		sasl.SHA256: scram.Auth.AsSha256Mechanism, sasl.SHA512: scram.Auth.AsSha512Mechanism,
	} {
		credential, err := sasl.NewCredential(hash, password)
		require.NoError(t, err)
		m := sasl.Scram(hash, func(_ context.Context, user string) (sasl.Credential, bool) { return credential, user == awkwardUser })
		for _, actAs := range []string{"", awkwardUser} {
			franz := client(scram.Auth{User: awkwardUser, Zid: actAs, Pass: password})
			assert.Equal(t, franz.Name(), m.Name())
			conversation, token, err := franz.Authenticate(t.Context(), "")
			require.NoError(t, err)
			exchange := m.Start()
			challenge, _, err := exchange(t.Context(), token)
			require.NoError(t, err)
			_, token, err = conversation.Challenge(challenge)
			require.NoError(t, err)
			done, _, err := conversation.Challenge([]byte(expectUser(t, awkwardUser, exchange, string(token))))
			require.NoError(t, err)
			assert.True(t, done)
		}
	}
}

func TestScramFinalMessage(t *testing.T) {
	m := forPasswords(t, "SCRAM-SHA-256")
	for name, c := range map[string]struct{ sent, signed, user string }{
		"standard":                   {"c=biws,r=NONCE", "", "alice"},
		"kcat's doubled nonce":       {"c=biws,r=mineNONCE", "", "alice"},
		"an extension":               {"c=biws,r=NONCE,x=y", "", "alice"},
		"doubled but signed as one":  {"c=biws,r=mineNONCE", "c=biws,r=NONCE", ""},
		"another prefix":             {"c=biws,r=otherNONCE", "", ""},
		"tripled":                    {"c=biws,r=minemineNONCE", "", ""},
		"a suffix":                   {"c=biws,r=NONCEx", "", ""},
		"only the client's nonce":    {"c=biws,r=mine", "", ""},
		"no nonce":                   {"c=biws", "", ""},
		"another header than before": {"c=eSws,r=NONCE", "", ""},
	} {
		t.Run(name, func(t *testing.T) {
			a := begin(t, m, "alice")
			fill := strings.NewReplacer("NONCE", a.nonce).Replace
			proof, signature := a.prove(t, password, fill(cmp.Or(c.signed, c.sent)))
			if reply := expectUser(t, c.user, a.exchange, fill(c.sent)+proof); c.user != "" {
				assert.Equal(t, signature, reply)
			}
		})
	}
}

func TestScramProofCannotBeReplayedOrLeftOut(t *testing.T) {
	m := forPasswords(t, "SCRAM-SHA-256")
	overheard := begin(t, m, "alice")
	message := "c=biws,r=" + overheard.nonce
	proof, _ := overheard.prove(t, password, message)
	expectUser(t, "alice", overheard.exchange, message+proof)
	expectUser(t, "", begin(t, m, "alice").exchange, message+proof)
	for _, badProof := range []string{proof, "", ",p=", ",p=AAAA", ",p=!"} {
		a := begin(t, m, "alice")
		expectUser(t, "", a.exchange, "c=biws,r="+a.nonce+badProof)
	}
}

var badFirstMessages = []string{
	"", "n,,n=alice", "n,,n=,r=mine", "n,,n=alice,r=", "n,,r=mine,n=alice", "n,,m=must,n=alice,r=mine",
	"p=tls-unique,,n=alice,r=mine", "n,a=admin,n=alice,r=mine", "n,,n=alice,r=" + strings.Repeat("x", 5000),
}

func TestScramRefusesABadFirstMessage(t *testing.T) {
	m := forPasswords(t, "SCRAM-SHA-256")
	for _, message := range badFirstMessages {
		expectUser(t, "", m.Start(), message)
	}
}

func TestScramDoesNotShowWhichUsersExist(t *testing.T) {
	m, reloaded := forPasswords(t, "SCRAM-SHA-256"), forPasswords(t, "SCRAM-SHA-256")
	known := begin(t, m, "alice")
	salts := make(map[string]bool)
	for _, user := range []string{"alice", "mallory", "oscar"} {
		a := begin(t, m, user)
		salts[a.salt] = true
		assert.Len(t, a.salt, len(known.salt))
		assert.Equal(t, known.iterations, a.iterations)
		assert.Equal(t, a.salt, begin(t, m, user).salt, "on another attempt")
		assert.Equal(t, a.salt, begin(t, reloaded, user).salt, "after a reload")

		message := "c=biws,r=" + a.nonce
		proof, _ := a.prove(t, "a guess", message)
		expectUser(t, "", a.exchange, message+proof)
	}
	assert.Len(t, salts, 3)
}

func TestNewCredentialIsFreshlySalted(t *testing.T) {
	first, err := sasl.NewCredential(sasl.SHA512, password)
	require.NoError(t, err)
	second, err := sasl.NewCredential(sasl.SHA512, password)
	require.NoError(t, err)
	assert.NotEqual(t, first.Salt, second.Salt)
	assert.NotEqual(t, first.StoredKey, second.StoredKey)
}

// The fuzzer is given the server's nonce, so that it gets as far as the proof.
func FuzzScram(f *testing.F) {
	final := "c=biws,r=NONCE,p=" + base64.StdEncoding.EncodeToString(make([]byte, sha256.Size))
	for _, first := range append([]string{"n,,n=alice,r=mine", "y,a=bob,n=bob,r=mine,x=y"}, badFirstMessages...) {
		f.Add(first, final)
	}
	m := forPasswords(f, "SCRAM-SHA-256")
	f.Fuzz(func(t *testing.T, first, final string) {
		exchange := m.Start()
		challenge, login, err := exchange(t.Context(), []byte(first))
		require.Nil(t, login)
		if err != nil {
			return
		}
		fields := strings.Split(string(challenge), ",")
		require.Len(t, fields, 3)
		_, login, err = exchange(t.Context(), []byte(strings.Replace(final, "r=NONCE", fields[0], 1)))
		require.Error(t, err)
		require.Nil(t, login)
	})
}
