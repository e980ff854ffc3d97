package differ

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/bench/internal/target"
)

// server is one side of the comparison. All requests go to its bootstrap node.
type server struct {
	target.Target
	versions target.Versions
	timeout  time.Duration
	nodes    []int32 // the bootstrap node, and then the others in order
	several  bool
}

func survey(ctx context.Context, t target.Target, prefix string, timeout time.Duration) (*server, error) {
	versions, err := t.Versions(ctx)
	if err != nil {
		return nil, fmt.Errorf("cannot talk to it (check the address, and whether it needs --tls): %w", err)
	}
	s := &server{Target: t, versions: versions, timeout: timeout}
	l := &link{server: s}
	defer l.close()

	metadata, err := query(ctx, l, &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{}})
	if err != nil {
		return nil, err
	}
	brokers := metadata.Brokers
	own := slices.IndexFunc(brokers, func(b kmsg.MetadataResponseBroker) bool {
		return len(brokers) == 1 || net.JoinHostPort(b.Host, fmt.Sprint(b.Port)) == t.Addr
	})
	if own < 0 {
		return nil, errors.New("no broker advertises this address: name one as it is advertised")
	}
	for _, b := range brokers {
		s.nodes = append(s.nodes, b.NodeID)
	}
	slices.Sort(s.nodes)
	s.nodes = slices.DeleteFunc(s.nodes, func(id int32) bool { return id == brokers[own].NodeID })
	s.nodes = slices.Insert(s.nodes, 0, brokers[own].NodeID)

	// A broker that lacks this listener is not listed, but can hold a replica.
	twice := []kmsg.CreateTopicsRequestTopic{{Topic: prefix, NumPartitions: 1, ReplicationFactor: 2}}
	created, err := query(ctx, l, &kmsg.CreateTopicsRequest{Topics: twice, TimeoutMillis: patient, ValidateOnly: true})
	if err != nil {
		return nil, err
	}
	s.several = len(brokers) > 1 || succeeded(created)
	if _, ok := versions[kmsg.InitProducerID]; ok {
		// This uses up producer id 0, which could not be told from a field that was left unset.
		_, err = query(ctx, l, kmsg.NewPtrInitProducerIDRequest())
	}
	return s, err
}

// link is a connection that is made again once the server has closed it.
type link struct {
	*server
	conn net.Conn
}

func (l *link) close() {
	if l.conn != nil {
		l.conn.Close()
		l.conn = nil
	}
}

// query asks one server, in its newest version, for the harness's own purposes.
func query[R kmsg.Response](ctx context.Context, l *link, req target.Request[R]) (none R, _ error) {
	key := kmsg.Key(req.Key())
	version, err := l.versions.Highest(key, target.Range{Max: req.MaxVersion()})
	if err != nil {
		return none, err
	}
	req.SetVersion(version)
	resp, err := l.ask(ctx, req)
	if err != nil {
		return none, err
	}
	if resp == nil {
		return none, fmt.Errorf("%s closed the connection in answer to %s", l.Addr, key.Name())
	}
	return resp.(R), nil
}

// ask repeats req while the server says that it is not ready. The reply is nil if the server hung up.
func (l *link) ask(ctx context.Context, req kmsg.Request) (resp kmsg.Response, err error) {
	err = l.until(ctx, "an answer to "+kmsg.NameForKey(req.Key()), func() (bool, error) {
		resp, err = l.exchange(ctx, req)
		return !hasCode(resp, kerr.CoordinatorLoadInProgress) && !hasCode(resp, kerr.ConcurrentTransactions), err
	})
	return resp, err
}

// until polls, since a server has no way to announce that it has settled.
func (s *server) until(ctx context.Context, what string, settled func() (bool, error)) error {
	deadline := time.Now().Add(s.timeout)
	for pause := time.Millisecond; ; pause = min(2*pause, 100*time.Millisecond) {
		if done, err := settled(); done || err != nil {
			return err
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("waited %v at %s for %s", s.timeout, s.Addr, what)
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

func (l *link) exchange(ctx context.Context, req kmsg.Request) (_ kmsg.Response, err error) {
	if l.conn == nil {
		if l.conn, err = l.Dial(ctx, l.Addr); err != nil {
			return nil, err
		}
	}
	conn := l.conn
	limited, cancel := context.WithTimeout(ctx, l.timeout)
	defer cancel()
	defer context.AfterFunc(limited, func() { conn.Close() })()

	frames, resp := target.Frame(req), req.ResponseKind()
	if produce, ok := req.(*kmsg.ProduceRequest); ok && produce.Acks == 0 {
		// The only answer to this is whether the next request gets one.
		frames = target.AppendFrame(frames, &kmsg.ApiVersionsRequest{}, 0)
		resp = &kmsg.ApiVersionsResponse{}
	}
	reply, err := roundTrip(conn, frames)
	switch {
	case limited.Err() != nil:
		l.close()
		return nil, fmt.Errorf("no reply from %s to %s: %w", l.Addr, describe(req), context.Cause(limited))
	case errors.Is(err, errBadLength):
		l.close()
		return nil, fmt.Errorf("%s: %w", l.Addr, err)
	case err != nil:
		l.close()
		return nil, nil //nolint:nilerr // hanging up is an answer
	}
	if err := target.Decode(reply, resp); err != nil {
		return nil, fmt.Errorf("cannot decode the reply of %s to %s: %w", l.Addr, describe(req), err)
	}
	if resp.Key() != req.Key() {
		return req.ResponseKind(), nil
	}
	return resp, nil
}

var errBadLength = errors.New("a reply has an impossible length")

// roundTrip returns what follows the reply's correlation id.
func roundTrip(conn net.Conn, frames []byte) ([]byte, error) {
	if _, err := conn.Write(frames); err != nil {
		return nil, err
	}
	var head [8]byte
	if _, err := io.ReadFull(conn, head[:]); err != nil {
		return nil, err
	}
	length := binary.BigEndian.Uint32(head[:])
	if length < 4 || length > target.MaxReplyBytes {
		return nil, errBadLength
	}
	reply := make([]byte, length-4)
	_, err := io.ReadFull(conn, reply)
	return reply, err
}
