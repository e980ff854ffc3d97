package target

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"

	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"
)

// PasswordVariable is the environment variable that holds the SASL password. A
// flag would show it to anyone who lists the processes.
const PasswordVariable = "SASL_PASSWORD"

const maxFileBytes = 4 << 20

// Flags say how to reach a server. Embed them in a kong command with `embed:""`.
type Flags struct {
	BootstrapServer  string `required:"" placeholder:"HOST:PORT" help:"The server. Of a comma-separated list, the first is used."`
	TLS              bool   `help:"Use TLS. The other --tls flags imply it."`
	TLSCA            string `name:"tls-ca" placeholder:"FILE" help:"PEM certificates to trust in place of the system's."`
	TLSCert          string `placeholder:"FILE" help:"A PEM client certificate."`
	TLSKey           string `placeholder:"FILE" help:"Its key, unless that is in the same file."`
	SASLMechanism    string `placeholder:"NAME" help:"Log in with PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512."`
	SASLUser         string `placeholder:"NAME" help:"The user to log in as."`
	SASLPasswordFile string `placeholder:"FILE" help:"A file whose first line is the password. By default it is in the environment variable SASL_PASSWORD."`
}

// Target checks the flags and reads the files that they name.
func (f Flags) Target() (t Target, err error) {
	first, _, _ := strings.Cut(f.BootstrapServer, ",")
	t.Addr = strings.TrimSpace(first)
	if host, port, err := net.SplitHostPort(t.Addr); err != nil || host == "" || port == "" {
		return Target{}, fmt.Errorf("--bootstrap-server must be HOST:PORT, such as 127.0.0.1:9092, not %q", t.Addr)
	}
	if t.TLS, err = f.tlsConfig(); err != nil {
		return Target{}, err
	}
	t.SASL, err = f.mechanism()
	return t, err
}

func (f Flags) tlsConfig() (*tls.Config, error) {
	if !f.TLS && f.TLSCA+f.TLSCert+f.TLSKey == "" {
		return nil, nil
	}
	config := &tls.Config{}
	if f.TLSCA != "" {
		trusted, err := readText("--tls-ca", f.TLSCA)
		if err != nil {
			return nil, err
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM([]byte(trusted)) {
			return nil, fmt.Errorf("--tls-ca: %s holds no PEM certificate", f.TLSCA)
		}
	}
	if f.TLSCert == "" {
		if f.TLSKey != "" {
			return nil, errors.New("--tls-key needs --tls-cert")
		}
		return config, nil
	}
	cert, certErr := readText("--tls-cert", f.TLSCert)
	key, keyErr := readText("--tls-key", cmp.Or(f.TLSKey, f.TLSCert))
	if err := cmp.Or(certErr, keyErr); err != nil {
		return nil, err
	}
	pair, err := tls.X509KeyPair([]byte(cert), []byte(key))
	if err != nil {
		return nil, fmt.Errorf("--tls-cert and --tls-key: %w", err)
	}
	config.Certificates = []tls.Certificate{pair}
	return config, nil
}

func (f Flags) mechanism() (sasl.Mechanism, error) {
	switch {
	case f.SASLMechanism+f.SASLUser+f.SASLPasswordFile == "":
		return nil, nil
	case f.SASLMechanism == "" || f.SASLUser == "":
		return nil, errors.New("logging in needs both --sasl-mechanism and --sasl-user")
	}
	password, err := f.password()
	switch strings.ToUpper(f.SASLMechanism) {
	case "PLAIN":
		return plain.Auth{User: f.SASLUser, Pass: password}.AsMechanism(), err
	case "SCRAM-SHA-256":
		return scram.Auth{User: f.SASLUser, Pass: password}.AsSha256Mechanism(), err
	case "SCRAM-SHA-512":
		return scram.Auth{User: f.SASLUser, Pass: password}.AsSha512Mechanism(), err
	}
	return nil, fmt.Errorf("--sasl-mechanism must be PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512, not %q", f.SASLMechanism)
}

func (f Flags) password() (string, error) {
	if f.SASLPasswordFile == "" {
		if password := os.Getenv(PasswordVariable); password != "" {
			return password, nil
		}
		return "", fmt.Errorf("no password: set %s or --sasl-password-file", PasswordVariable)
	}
	text, err := readText("--sasl-password-file", f.SASLPasswordFile)
	if err != nil {
		return "", err
	}
	line, _, _ := strings.Cut(text, "\n")
	if line = strings.TrimSpace(line); line == "" {
		return "", fmt.Errorf("--sasl-password-file: %s is empty", f.SASLPasswordFile)
	}
	return line, nil
}

// readText drops the byte-order mark and the blank space that editors leave around a text.
func readText(flag, path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", fmt.Errorf("%s: %w", flag, err)
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, maxFileBytes+1))
	if err != nil {
		return "", fmt.Errorf("%s: %w", flag, err)
	}
	if len(text) > maxFileBytes {
		return "", fmt.Errorf("%s: %s is over %d MiB", flag, path, maxFileBytes>>20)
	}
	return strings.TrimSpace(strings.TrimPrefix(string(text), "\uFEFF")), nil
}
