package client

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	// passwordVariable is not a flag, which would show it to anyone who lists the processes.
	passwordVariable = "SASL_PASSWORD"

	maxFileBytes = 4 << 20
)

// SecurityFlags are the command-line flags that it takes to be let in by a server. The tags are for
// github.com/alecthomas/kong, where the struct is embedded with `embed:""`.
type SecurityFlags struct {
	TLS              bool   `help:"Use TLS. The other TLS flags imply it."`
	TLSCA            string `name:"tls-ca" placeholder:"FILE" help:"PEM certificates to trust in place of the system's."`
	TLSCert          string `placeholder:"FILE" help:"A PEM client certificate."`
	TLSKey           string `placeholder:"FILE" help:"Its key, unless that is in the same file."`
	SASLMechanism    string `placeholder:"NAME" help:"Log in with PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512."`
	SASLUser         string `placeholder:"NAME" help:"The user to log in as."`
	SASLPasswordFile string `placeholder:"FILE" help:"A file that holds the password. The default is the variable SASL_PASSWORD."`
}

// Load checks the flags and reads the files that they name, of up to 4 MiB each. Either result is nil
// if it was not asked for. Errors name each flag after prefix, which is usually "--".
func (f SecurityFlags) Load(prefix string) (*tls.Config, sasl.Mechanism, error) {
	config, err := f.tlsConfig(prefix)
	if err != nil {
		return nil, nil, err
	}
	mechanism, err := f.mechanism(prefix)
	if err != nil {
		return nil, nil, err
	}
	return config, mechanism, nil
}

func (f SecurityFlags) tlsConfig(prefix string) (*tls.Config, error) {
	if !f.TLS && f.TLSCA+f.TLSCert+f.TLSKey == "" {
		return nil, nil
	}
	config := &tls.Config{}
	if f.TLSCA != "" {
		trusted, err := readText(prefix+"tls-ca", f.TLSCA)
		if err != nil {
			return nil, err
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM([]byte(trusted)) {
			return nil, fmt.Errorf("%stls-ca: %s holds no PEM certificate", prefix, f.TLSCA)
		}
	}
	if f.TLSCert == "" {
		if f.TLSKey != "" {
			return nil, fmt.Errorf("%[1]stls-key needs %[1]stls-cert", prefix)
		}
		return config, nil
	}
	cert, certErr := readText(prefix+"tls-cert", f.TLSCert)
	key, keyErr := readText(prefix+"tls-key", cmp.Or(f.TLSKey, f.TLSCert))
	if err := cmp.Or(certErr, keyErr); err != nil {
		return nil, err
	}
	pair, err := tls.X509KeyPair([]byte(cert), []byte(key))
	if err != nil {
		return nil, fmt.Errorf("%[1]stls-cert and %[1]stls-key: %[2]w", prefix, err)
	}
	config.Certificates = []tls.Certificate{pair}
	return config, nil
}

func (f SecurityFlags) mechanism(prefix string) (sasl.Mechanism, error) {
	switch {
	case f.SASLMechanism+f.SASLUser+f.SASLPasswordFile == "":
		return nil, nil
	case f.SASLMechanism == "" || f.SASLUser == "":
		return nil, fmt.Errorf("logging in needs %[1]ssasl-user and %[1]ssasl-mechanism", prefix)
	}
	password, err := f.password(prefix + "sasl-password-file")
	switch strings.ToUpper(f.SASLMechanism) {
	case "PLAIN":
		return plain.Auth{User: f.SASLUser, Pass: password}.AsMechanism(), err
	case "SCRAM-SHA-256":
		return scram.Auth{User: f.SASLUser, Pass: password}.AsSha256Mechanism(), err
	case "SCRAM-SHA-512":
		return scram.Auth{User: f.SASLUser, Pass: password}.AsSha512Mechanism(), err
	}
	return nil, fmt.Errorf("%ssasl-mechanism must be PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512, not %q",
		prefix, f.SASLMechanism)
}

func (f SecurityFlags) password(flag string) (string, error) {
	if f.SASLPasswordFile == "" {
		password := os.Getenv(passwordVariable)
		if password == "" {
			return "", fmt.Errorf("no password: set %s or %s", passwordVariable, flag)
		}
		return password, nil
	}
	text, err := readText(flag, f.SASLPasswordFile)
	if err != nil {
		return "", err
	}
	if text == "" {
		return "", fmt.Errorf("%s: %s is empty", flag, f.SASLPasswordFile)
	}
	line, _, _ := strings.Cut(text, "\n")
	return strings.TrimSpace(line), nil
}

// readText drops the byte-order mark and the blank space that editors leave around a text.
func readText(flag, path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", fmt.Errorf("%s: %w", flag, err)
	}
	defer file.Close()
	decoded := transform.NewReader(file, unicode.BOMOverride(transform.Nop))
	text, err := io.ReadAll(io.LimitReader(decoded, maxFileBytes+1))
	if err != nil {
		return "", fmt.Errorf("%s: %w", flag, err)
	}
	if len(text) > maxFileBytes {
		return "", fmt.Errorf("%s: %s is over %d MiB", flag, path, maxFileBytes>>20)
	}
	return strings.TrimSpace(string(text)), nil
}
