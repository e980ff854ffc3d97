package target

import (
	"fmt"
	"net"
	"strings"

	"github.com/sluice/sluice/reactor/client"
)

// Flags say how to reach a server. Embed them in a kong command with `embed:""`.
type Flags struct {
	BootstrapServer string `required:"" placeholder:"HOST:PORT" help:"The server. Of a comma-separated list, the first is used."`

	client.SecurityFlags `embed:""`
}

// Target checks the flags and reads the files that they name.
func (f Flags) Target() (t Target, err error) {
	first, _, _ := strings.Cut(f.BootstrapServer, ",")
	t.Addr = strings.TrimSpace(first)
	if host, port, err := net.SplitHostPort(t.Addr); err != nil || host == "" || port == "" {
		return Target{}, fmt.Errorf("--bootstrap-server must be HOST:PORT, such as 127.0.0.1:9092, not %q", t.Addr)
	}
	t.TLS, t.SASL, err = f.Load("--")
	return t, err
}
