// Package testcert makes throwaway certificates for tests.
package testcert

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// Cert is a certificate and its key.
type Cert struct {
	// TLS is for a tls.Config. Its Leaf is set.
	TLS tls.Certificate

	// CertFile and KeyFile are PEM files. Keystore holds both, the key first.
	CertFile, KeyFile, Keystore string
}

// CA is a certificate authority. Its CertFile is a trust store.
type CA struct {
	Cert

	// Pool trusts this authority alone.
	Pool *x509.CertPool
}

// NewCA returns a fresh authority, whose files last as long as the test.
func NewCA(t testing.TB) *CA {
	t.Helper()
	ca := &CA{Pool: x509.NewCertPool(), Cert: issue(t, nil, &x509.Certificate{
		Subject: pkix.Name{CommonName: "test authority"},
		IsCA:    true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	})}
	ca.Pool.AddCert(ca.TLS.Leaf)
	return ca
}

// Server issues a certificate for localhost, 127.0.0.1 and ::1. Each has its own serial number.
func (ca *CA) Server(t testing.TB) Cert {
	t.Helper()
	return issue(t, ca, &x509.Certificate{
		Subject:  pkix.Name{CommonName: "localhost"},
		DNSNames: []string{"localhost"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1), net.IPv6loopback},
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	})
}

// Node issues a certificate for loopback that serves both ends of a connection. Its subject is "CN=" and name.
func (ca *CA) Node(t testing.TB, name string) Cert {
	t.Helper()
	return issue(t, ca, nodeTemplate(name))
}

func nodeTemplate(name string) *x509.Certificate {
	template := clientTemplate(name)
	template.DNSNames, template.IPAddresses = []string{"localhost"}, []net.IP{net.IPv4(127, 0, 0, 1)}
	template.ExtKeyUsage = append(template.ExtKeyUsage, x509.ExtKeyUsageServerAuth)
	return template
}

// Client issues a certificate whose subject is "CN=" and name.
func (ca *CA) Client(t testing.TB, name string) Cert {
	t.Helper()
	return issue(t, ca, clientTemplate(name))
}

// NodeWithSubject is like Node, for a subject such as "CN=alice,CN=Users,DC=corp". That is read as
// RFC 2253 has it, the last attribute first, and may have CN, O, OU and DC.
func (ca *CA) NodeWithSubject(t testing.TB, subject string) Cert {
	t.Helper()
	types := map[string]asn1.ObjectIdentifier{
		"CN": {2, 5, 4, 3}, "O": {2, 5, 4, 10}, "OU": {2, 5, 4, 11}, "DC": {0, 9, 2342, 19200300, 100, 1, 25},
	}
	var levels pkix.RDNSequence
	for _, attribute := range slices.Backward(strings.Split(subject, ",")) {
		keyword, value, _ := strings.Cut(attribute, "=")
		levels = append(levels, pkix.RelativeDistinguishedNameSET{{Type: types[keyword], Value: value}})
	}
	raw, err := asn1.Marshal(levels)
	require.NoError(t, err)
	template := nodeTemplate("")
	template.RawSubject = raw
	return issue(t, ca, template)
}

// ExpiredClient is like Client, but the certificate ran out a minute ago.
func (ca *CA) ExpiredClient(t testing.TB, name string) Cert {
	t.Helper()
	template := clientTemplate(name)
	template.NotAfter = time.Now().Add(-time.Minute)
	return issue(t, ca, template)
}

// ServerConfig serves a new certificate. It verifies clients once ClientAuth is set.
func (ca *CA) ServerConfig(t testing.TB) *tls.Config {
	t.Helper()
	return &tls.Config{Certificates: []tls.Certificate{ca.Server(t).TLS}, ClientCAs: ca.Pool}
}

// ClientConfig trusts the authority's servers and offers the given certificates.
func (ca *CA) ClientConfig(certs ...Cert) *tls.Config {
	config := &tls.Config{RootCAs: ca.Pool, ServerName: "localhost"}
	for _, cert := range certs {
		config.Certificates = append(config.Certificates, cert.TLS)
	}
	return config
}

func clientTemplate(name string) *x509.Certificate {
	return &x509.Certificate{
		Subject:  pkix.Name{CommonName: name},
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	}
}

// issue has the certificate sign itself if ca is nil.
func issue(t testing.TB, ca *CA, template *x509.Certificate) Cert {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(t, err)
	template.NotBefore = time.Now().Add(-time.Hour)
	if template.NotAfter.IsZero() {
		template.NotAfter = time.Now().Add(24 * time.Hour)
	}
	parent, signer := template, key
	if ca != nil {
		parent, signer = ca.TLS.Leaf, ca.TLS.PrivateKey.(*ecdsa.PrivateKey)
	}
	certDER, err := x509.CreateCertificate(rand.Reader, template, parent, key.Public(), signer)
	require.NoError(t, err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	require.NoError(t, err)
	certPEM := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER})
	keyPEM := pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER})
	pair, err := tls.X509KeyPair(certPEM, keyPEM)
	require.NoError(t, err)

	dir := t.TempDir()
	write := func(name string, content []byte) string {
		path := filepath.Join(dir, name)
		require.NoError(t, os.WriteFile(path, content, 0o600))
		return path
	}
	return Cert{
		TLS:      pair,
		CertFile: write("cert.pem", certPEM),
		KeyFile:  write("key.pem", keyPEM),
		Keystore: write("keystore.pem", slices.Concat(keyPEM, certPEM)),
	}
}
