package clustertest

import (
	"bufio"
	"io"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/protocol"
)

// Plane names one of a node's two listeners.
type Plane int

// The planes.
const (
	Data Plane = iota
	Control
)

// Client is the source of a Link that no node dialled.
const Client int32 = -1

// Link says who dialled whom.
type Link struct {
	From, To int32
	Plane    Plane
}

// Touches reports whether the node is at either end.
func (l Link) Touches(id int32) bool { return l.From == id || l.To == id }

// Network is the loopback relays that stand in front of every listener of a cluster.
type Network struct {
	mu      sync.Mutex
	changed *sync.Cond
	cuts    []*func(Link) bool
	open    map[*circuit]struct{}
	closed  bool

	listeners []net.Listener
	running   sync.WaitGroup
}

// circuit is one relayed connection.
type circuit struct {
	link    Link
	sockets []net.Conn
	broken  bool
}

func newNetwork(t testing.TB) *Network {
	n := &Network{open: map[*circuit]struct{}{}}
	n.changed = sync.NewCond(&n.mu)
	t.Cleanup(n.close)
	return n
}

// Cut holds back the bytes of matching links, old and new, in both directions. As with a real
// partition nobody is told, and what was sent arrives late once it heals.
func (n *Network) Cut(matches func(Link) bool) (heal func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.cuts = append(n.cuts, &matches)
	return func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		n.cuts = slices.DeleteFunc(n.cuts, func(cut *func(Link) bool) bool { return cut == &matches })
		n.changed.Broadcast()
	}
}

// Sever closes the matching connections, losing whatever was in flight.
func (n *Network) Sever(matches func(Link) bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for c := range n.open {
		if matches(c.link) {
			n.breakLocked(c)
		}
	}
}

func (n *Network) breakLocked(c *circuit) {
	c.broken = true
	delete(n.open, c)
	for _, socket := range c.sockets {
		_ = socket.Close()
	}
	n.changed.Broadcast()
}

func (n *Network) close() {
	n.mu.Lock()
	n.closed = true
	n.mu.Unlock()
	for _, listener := range n.listeners {
		_ = listener.Close()
	}
	n.Sever(func(Link) bool { return true })
	n.running.Wait()
}

// relay returns a lasting address for a listener whose own address changes with each restart.
// Target gives "" while the node is down.
func (n *Network) relay(t testing.TB, to int32, plane Plane, target func() string) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	n.listeners = append(n.listeners, listener)
	n.running.Go(func() {
		for {
			socket, err := listener.Accept()
			if err != nil {
				return
			}
			n.running.Go(func() { n.carry(socket, Link{From: Client, To: to, Plane: plane}, target) })
		}
	})
	return listener.Addr().String()
}

func (n *Network) carry(caller net.Conn, link Link, target func() string) {
	c := &circuit{link: link}
	defer n.locked(func() { n.breakLocked(c) })
	if !n.attach(c, caller) {
		return
	}
	requests := bufio.NewReader(caller)
	if _, err := requests.Peek(1); err != nil {
		return
	}
	first, _ := requests.Peek(requests.Buffered())
	n.locked(func() { c.link.From = sender(first) })
	if !n.awaitPassage(c) {
		return
	}
	addr := target()
	if addr == "" {
		return
	}
	callee, err := net.Dial("tcp", addr)
	if err != nil || !n.attach(c, callee) {
		return
	}
	n.running.Go(func() {
		n.pump(c, callee, requests)
		_ = callee.(*net.TCPConn).CloseWrite()
	})
	n.pump(c, caller, callee)
}

// sender tells nodes from clients by the client id of a connection's first request.
func sender(first []byte) int32 {
	header, _, err := protocol.ParseRequestHeader(first[min(4, len(first)):], false)
	digits, isNode := strings.CutPrefix(string(header.ClientID), "sluice-node-")
	id, notANumber := strconv.ParseInt(digits, 10, 32)
	if err != nil || !isNode || notANumber != nil {
		return Client
	}
	return int32(id)
}

func (n *Network) pump(c *circuit, dst io.Writer, src io.Reader) {
	buffer := make([]byte, 32<<10)
	for {
		size, readErr := src.Read(buffer)
		if !n.awaitPassage(c) { // a cut holds back the end of the stream too
			return
		}
		if _, err := dst.Write(buffer[:size]); err != nil || readErr != nil {
			return
		}
	}
}

func (n *Network) attach(c *circuit, socket net.Conn) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	c.sockets = append(c.sockets, socket)
	if n.closed || c.broken {
		return false
	}
	n.open[c] = struct{}{}
	return true
}

func (n *Network) awaitPassage(c *circuit) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	isCut := func(cut *func(Link) bool) bool { return c.link.From != c.link.To && (*cut)(c.link) }
	for !c.broken && slices.ContainsFunc(n.cuts, isCut) {
		n.changed.Wait()
	}
	return !c.broken
}

func (n *Network) locked(do func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	do()
}
