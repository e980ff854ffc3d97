package main

import (
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"strconv"
)

const maxSeeds = 16

var hostName = regexp.MustCompile(`^[a-zA-Z0-9._-]{1,253}$`)

type options struct {
	Listen   string   `placeholder:"HOST:PORT" help:"Where clients bootstrap (127.0.0.1:19092 unless the settings say otherwise). With several brokers, broker N is served at PORT+1+N."`
	Upstream []string `required:"" placeholder:"HOST:PORT" help:"One or more plain-text brokers of the cluster."`
	Policy   *string  `placeholder:"FILE" help:"A YAML file of the topic prefixes that each principal may use."`
	Config   string   `placeholder:"FILE" help:"A properties file of TLS, SASL and limits, under Kafka's names."`
	Override []string `sep:"none" placeholder:"NAME=VALUE" help:"A setting that wins over the file. May be repeated."`
}

// Validate is called by kong.
func (o *options) Validate() error {
	if _, _, err := splitAddr(o.Listen); err != nil && o.Listen != "" {
		return fmt.Errorf("--listen: %w", err)
	}
	if len(o.Upstream) == 0 || len(o.Upstream) > maxSeeds {
		return fmt.Errorf("--upstream needs 1 to %d addresses, and has %d", maxSeeds, len(o.Upstream))
	}
	for _, seed := range o.Upstream {
		if host, port, err := splitAddr(seed); err != nil {
			return fmt.Errorf("--upstream: %w", err)
		} else if host == "" || port == 0 {
			return fmt.Errorf("--upstream: %q needs a host, and a port other than 0", seed)
		}
	}
	return nil
}

func splitAddr(addr string) (host string, port uint64, err error) {
	host, digits, err := net.SplitHostPort(addr)
	if err == nil {
		port, err = strconv.ParseUint(digits, 10, 16)
	}
	if err != nil || host != "" && !isHost(host) {
		return "", 0, fmt.Errorf("%q is not host:port, with a port up to 65535", addr)
	}
	return host, port, nil
}

func isHost(text string) bool {
	_, err := netip.ParseAddr(text)
	return err == nil || hostName.MatchString(text)
}
