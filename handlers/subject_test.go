package handlers_test

import (
	"crypto/x509"
	"encoding/hex"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/handlers"
)

// The names are what Java 17's X500Principal, which Kafka uses, gives for these subjects. The two in
// old encodings are exceptions: it garbles their letters.
func TestSubjectNameIsKafkas(t *testing.T) {
	for _, tc := range []struct{ name, subject string }{
		{"CN=alice,CN=Users,DC=corp",
			"303631143012060a0992268993f22c6401191604636f7270310e300c06035504030c055573657273310e300c06035504030c05616c696365"},
		{"C=DE,O=b,CN=a", "3025310a300806035504030c0161310a3008060355040a0c0162310b3009060355040613024445"},
		{"UID=u,STREET=t,L=l,ST=s",
			"3037310a300806035504080c0173310a300806035504070c016c310a300806035504090c01743111300f060a0992268993f22c6401010c0175"},
		{"OU=a+CN=bb", "301731153008060355040b0c0161300906035504030c026262"},
		{"CN=bb+OU=a", "30173115300906035504030c0262623008060355040b0c0161"},
		{"2.5.4.17=#0c0131,2.5.4.5=#130137,1.2.840.113549.1.9.1=#1603614062",
			"302c3112301006092a864886f70d0109011603614062310a30080603550405130137310a300806035504110c0131"},
		{`CN=a\,b\=c\+d\<e\>\#f\;\"g\\`, "301b3119301706035504030c10612c623d632b643c653e23663b22675c"},
		{`CN=\ \ a b\ \ `, "30123110300e06035504030c0720206120622020"},
		{"CN=\\\ra\\00b\n", "3010310e300c06035504030c050d6100620a"},
		{"CN=Zoë", "300f310d300b06035504030c045a6fc3ab"},
		{"CN=Zoë", "300e310c300a060355040314035a6feb"},
		{"CN=Zoë", "3011310f300d06035504031e06005a006f00eb"},
		{"CN=#12023132", "300d310b3009060355040312023132"},
		{"CN=", "300b3109300706035504030c00"},
	} {
		raw, err := hex.DecodeString(tc.subject)
		require.NoError(t, err)
		assert.Equal(t, tc.name, handlers.SubjectName(&x509.Certificate{RawSubject: raw}))
	}
}

func FuzzSubjectName(f *testing.F) {
	f.Add([]byte("\x30\x0c\x31\x0a\x30\x08\x06\x03\x55\x04\x03\x0c\x01a"))
	f.Add([]byte("\x30\x0e\x31\x0c\x30\x0a\x06\x03\x55\x04\x03\x1e\x03\xd8\x00\x00"))
	f.Add([]byte("\x30\x02\x31\x00"))
	f.Fuzz(func(t *testing.T, subject []byte) {
		name := handlers.SubjectName(&x509.Certificate{RawSubject: subject})
		assert.True(t, utf8.ValidString(name))
		assert.NotContains(t, name, "\x00")
		assert.NotEqual(t, "ANONYMOUS", name)
	})
}
