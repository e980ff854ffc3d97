package balancecmd

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	// passwordVariable is not a flag, which would show it to anyone who lists the processes.
	passwordVariable = "SASL_PASSWORD"

	maxSecretBytes = 4 << 20
	connectTimeout = 10 * time.Second
)

type connection struct {
	BootstrapServer  string `placeholder:"HOST:PORT,..." help:"Any of the cluster's brokers."`
	TLS              bool   `help:"Use TLS. The other --tls flags imply it."`
	TLSCA            string `name:"tls-ca" placeholder:"FILE" help:"PEM certificates to trust in place of the system's."`
	TLSCert          string `placeholder:"FILE" help:"A PEM client certificate."`
	TLSKey           string `placeholder:"FILE" help:"Its key, unless that is in the same file."`
	SASLMechanism    string `placeholder:"NAME" help:"Log in with PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512."`
	SASLUser         string `placeholder:"NAME" help:"The user to log in as."`
	SASLPasswordFile string `placeholder:"FILE" help:"A file that holds the password. By default it is in the environment variable SASL_PASSWORD."`
}

// open returns a client that one of the bootstrap servers has answered.
func (c *connection) open(ctx context.Context) (*kgo.Client, error) {
	seeds := strings.FieldsFunc(c.BootstrapServer, func(r rune) bool { return r == ',' || r == ' ' })
	for _, addr := range seeds {
		if host, port, _ := net.SplitHostPort(addr); host == "" || port == "" {
			return nil, fmt.Errorf("--bootstrap-server must be HOST:PORT, such as 127.0.0.1:9092, not %q", addr)
		}
	}
	if len(seeds) == 0 {
		return nil, errors.New("--bootstrap-server names no server")
	}
	// A broker that is stopping closes new connections, which must not be taken for a need of TLS.
	options := []kgo.Opt{kgo.SeedBrokers(seeds...), kgo.ClientID("sluice-balance"), kgo.AlwaysRetryEOF(), kgo.RetryTimeout(connectTimeout), kgo.MetadataMinAge(time.Second)}
	if c.TLS || c.TLSCA+c.TLSCert+c.TLSKey != "" {
		config, err := c.tlsConfig()
		if err != nil {
			return nil, err
		}
		options = append(options, kgo.DialTLSConfig(config))
	}
	if c.SASLMechanism+c.SASLUser+c.SASLPasswordFile != "" {
		mechanism, err := c.mechanism()
		if err != nil {
			return nil, err
		}
		options = append(options, kgo.SASL(mechanism))
	}
	client, err := kgo.NewClient(options...)
	if err != nil {
		return nil, fmt.Errorf("--bootstrap-server: %w", err)
	}
	for _, seed := range client.SeedBrokers() {
		if err = greet(ctx, seed); err == nil {
			return client, nil
		}
	}
	client.Close()
	if _, failedToDial := errors.AsType[*net.OpError](err); !failedToDial || errors.Is(err, syscall.ECONNRESET) {
		err = fmt.Errorf("%w (do the --tls and --sasl flags match the listener?)", err)
	}
	return nil, fmt.Errorf("cannot reach %s: %w", c.BootstrapServer, err)
}

func greet(ctx context.Context, seed *kgo.Broker) error {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	_, err := seed.Request(ctx, &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{}})
	return err
}

func (c *connection) tlsConfig() (*tls.Config, error) {
	if c.TLSKey != "" && c.TLSCert == "" {
		return nil, errors.New("--tls-key needs --tls-cert")
	}
	trusted, caErr := readSecret(c.TLSCA)
	cert, certErr := readSecret(c.TLSCert)
	key, keyErr := readSecret(cmp.Or(c.TLSKey, c.TLSCert))
	config, err := &tls.Config{}, cmp.Or(caErr, certErr, keyErr)
	if err == nil && c.TLSCA != "" {
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(trusted) {
			err = fmt.Errorf("%s holds no PEM certificate", c.TLSCA)
		}
	}
	if err == nil && c.TLSCert != "" {
		config.Certificates = make([]tls.Certificate, 1)
		config.Certificates[0], err = tls.X509KeyPair(cert, key)
	}
	if err != nil {
		return nil, fmt.Errorf("the --tls files: %w", err)
	}
	return config, nil
}

func (c *connection) mechanism() (sasl.Mechanism, error) {
	password := os.Getenv(passwordVariable)
	if c.SASLPasswordFile != "" {
		text, err := readSecret(c.SASLPasswordFile)
		if err != nil {
			return nil, fmt.Errorf("--sasl-password-file: %w", err)
		}
		password = strings.TrimSpace(string(text))
	}
	if c.SASLUser == "" || password == "" {
		return nil, fmt.Errorf("logging in needs --sasl-user, and a password in %s or --sasl-password-file", passwordVariable)
	}
	switch auth := (scram.Auth{User: c.SASLUser, Pass: password}); strings.ToUpper(c.SASLMechanism) {
	case "SCRAM-SHA-256":
		return auth.AsSha256Mechanism(), nil
	case "SCRAM-SHA-512":
		return auth.AsSha512Mechanism(), nil
	case "PLAIN":
		return plain.Auth{User: auth.User, Pass: auth.Pass}.AsMechanism(), nil
	}
	return nil, fmt.Errorf("--sasl-mechanism must be PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512, not %q", c.SASLMechanism)
}

// readSecret returns nothing for an empty path.
func readSecret(path string) ([]byte, error) {
	if path == "" {
		return nil, nil
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), maxSecretBytes+1))
	if len(text) > maxSecretBytes {
		err = fmt.Errorf("%s is over %d MiB", path, maxSecretBytes>>20)
	}
	return text, err
}
