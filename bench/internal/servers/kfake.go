package servers

import (
	"net"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// listenKfake starts franz-go's in-memory broker as it comes.
func listenKfake(addr string, cfg Config) (listener, error) {
	cluster, err := kfake.NewCluster(
		kfake.NumBrokers(1),
		kfake.ListenFn(func(network, _ string) (net.Listener, error) { return net.Listen(network, addr) }),
	)
	if err != nil {
		return listener{}, err
	}
	if cfg.Work > 0 { // any hook slows every request
		cluster.ControlKey(kmsg.Heartbeat.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
			cfg.Work.Do()
			return nil, nil, false // kfake goes on to answer, and keeps the hook
		})
	}
	stop := func() error {
		cluster.Close()
		return nil
	}
	return listener{addr: cluster.ListenAddrs()[0], stop: stop}, nil
}
