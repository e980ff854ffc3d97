package forward

import (
	"net"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/internal/proxytest"
)

func TestAFetchSessionServesOnlyTheConnectionThatOpenedIt(t *testing.T) {
	cluster := proxytest.StartCluster(t, kfake.NumBrokers(1), kfake.SeedTopics(1, "t"))
	proxy := startProxy(t, cluster.ListenAddrs()[0], Options{})
	owner, stranger := proxytest.Dial(t, proxy.addr), proxytest.Dial(t, proxy.addr)
	fetch := func(from net.Conn, id, epoch int32, topics ...kmsg.FetchRequestTopic) kmsg.FetchResponse {
		req := &kmsg.FetchRequest{Version: 11, ReplicaID: -1, SessionID: id, SessionEpoch: epoch, Topics: topics}
		proxytest.Send(t, from, req, 0)
		resp := kmsg.FetchResponse{Version: req.Version}
		proxytest.Receive(t, from, &resp)
		return resp
	}
	topic := kmsg.FetchRequestTopic{Topic: "t", Partitions: []kmsg.FetchRequestTopicPartition{{CurrentLeaderEpoch: -1}}}
	id := fetch(owner, 0, 0, topic).SessionID
	require.NotZero(t, id)

	assert.Equal(t, kerr.FetchSessionIDNotFound.Code, fetch(stranger, id, 1).ErrorCode)
	assert.Equal(t, kerr.FetchSessionIDNotFound.Code, fetch(stranger, id, 1, topic).ErrorCode)
	for _, epoch := range []int32{1, 2} {
		assert.Equal(t, id, fetch(owner, id, epoch).SessionID)
	}
}
