package settings

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

const pemAdvice = "only unencrypted PEM files are read; convert a JKS or PKCS12 store with keytool and openssl"

var (
	clientAuths = map[string]tls.ClientAuthType{
		"none": tls.NoClientCert, "requested": tls.VerifyClientCertIfGiven, "required": tls.RequireAndVerifyClientCert,
	}
	tlsVersions = map[string]uint16{"TLSv1.2": tls.VersionTLS12, "TLSv1.3": tls.VersionTLS13}
)

func onlyPEM(_ *listener, value string) error {
	if !strings.EqualFold(value, "PEM") {
		return errors.New("cannot be honoured: " + pemAdvice)
	}
	return nil
}

func (s *Settings) tlsFor(l *listener) (*tls.Config, error) {
	named := func(name string) string { return s.keyFor(l, name).String() }
	switch {
	case l.keystore == "":
		return nil, fmt.Errorf("the %s listener %s needs %s, a PEM file with its key and certificate chain", l.protocol, l.Name, keystoreName)
	case l.clientAuth != tls.NoClientCert && l.truststore == "":
		// crypto/tls would fall back on the system's authorities, and let in anyone with a public certificate.
		return nil, s.blame(named(clientAuthName), fmt.Errorf("needs %s, a PEM file of the authorities that sign clients' certificates", truststoreName))
	case len(l.tlsVersions) == 0 || slices.Min(l.tlsVersions) > l.tlsCeiling:
		return nil, s.blame(named(tlsVersionsName), fmt.Errorf("must have a version no newer than %s", named(tlsCeilingName)))
	}
	certificate, err := readKeystore(l.keystore)
	if err != nil {
		return nil, s.blame(named(keystoreName), err)
	}
	if leaf := certificate.Leaf; leaf != nil && time.Now().After(leaf.NotAfter) {
		s.warn("the certificate in %s expired on %s", l.keystore, leaf.NotAfter.Format(time.DateOnly))
	}
	config := &tls.Config{
		Certificates: []tls.Certificate{certificate}, ClientAuth: l.clientAuth,
		MinVersion: slices.Min(l.tlsVersions), MaxVersion: min(slices.Max(l.tlsVersions), l.tlsCeiling),
	}
	if l.truststore == "" {
		return config, nil
	}
	if config.ClientCAs, err = readTruststore(l.truststore); err != nil {
		return nil, s.blame(named(truststoreName), err)
	}
	if l.clientAuth == tls.NoClientCert {
		s.warn("the listener %s does not check clients against %s, because %s is none", l.Name, named(truststoreName), named(clientAuthName))
	}
	return config, nil
}

func readKeystore(path string) (tls.Certificate, error) {
	text, err := readPEM(path)
	if err != nil {
		return tls.Certificate{}, err
	}
	certificate, err := tls.X509KeyPair(text, text)
	if err != nil {
		cause, _, _ := strings.Cut(err.Error(), " after skipping") // the rest quotes the file
		return certificate, errors.New("must hold a private key and its certificate chain: " + cause)
	}
	return certificate, nil
}

func readTruststore(path string) (*x509.CertPool, error) {
	text, err := readPEM(path)
	if err != nil {
		return nil, err
	}
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM(text) {
		return nil, errors.New("holds no certificate")
	}
	return pool, nil
}

func readPEM(path string) ([]byte, error) {
	text, err := readText(path)
	if err != nil {
		return nil, err
	}
	if len(text) == 0 {
		return nil, errors.New("the file is empty")
	}
	encrypted := bytes.Contains(text, []byte("BEGIN ENCRYPTED")) || bytes.Contains(text, []byte("4,ENCRYPTED"))
	if encrypted || !bytes.Contains(text, []byte("-----BEGIN")) {
		return nil, errors.New(pemAdvice)
	}
	return text, nil
}
