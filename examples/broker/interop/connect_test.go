package interop

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestConnectCopiesAFileExactlyOnThreeNodes(t *testing.T) {
	t.Parallel()
	cluster := startReplicated(t)
	cluster.CreateTopic("lines", [][]int32{threeNodes}) // one partition, so that the order can be checked
	file, err := os.Create(filepath.Join(t.TempDir(), "lines"))
	require.NoError(t, err)
	t.Cleanup(func() { file.Close() })

	configured := false
	p := &pipeline{t: t, addrs: cluster.Bootstrap(), output: "lines", start: func() *process {
		worker, url := startWorker(t, cluster.Bootstrap())
		if !configured { // a later worker finds it in the cluster
			putConnector(t, url, map[string]string{
				"connector.class": "FileStreamSource", "file": file.Name(), "topic": "lines",
				"exactly.once.support": "required",
				"transaction.boundary": "interval", "transaction.boundary.interval.ms": "300",
			})
		}
		configured = true
		return worker
	}}
	inputs, results := p.run(func(n int64) error {
		_, err := fmt.Fprintln(file, "line", n)
		return err
	}, eachNode(cluster)...)

	for n, r := range results {
		require.Equal(t, fmt.Sprint("line ", n), string(r.Value))
	}
	require.Len(t, results, int(inputs))
}

func startWorker(t *testing.T, addrs []string) (worker *process, url string) {
	const converter = "org.apache.kafka.connect.storage.StringConverter"
	// The file connector runs only on the release of Connect that MirrorMaker has.
	worker = startApplication(t, jvm(kafkaDir+"/mirror-maker", "Worker"),
		"bootstrap.servers="+strings.Join(addrs, ","), "listeners=http://127.0.0.1:0",
		"group.id=connect", "exactly.once.source.support=enabled",
		"key.converter="+converter, "value.converter="+converter, "plugin.discovery=service_load",
		"config.storage.topic=configs", "offset.storage.topic=offsets", "status.storage.topic=statuses",
		"offset.storage.partitions=3", "status.storage.partitions=1",
		"session.timeout.ms=6000", "heartbeat.interval.ms=500", "scheduled.rebalance.max.delay.ms=0")
	select {
	case url = <-worker.lines:
	case <-patience(t).Done():
	}
	require.NotEmpty(t, url, "the worker did not start")
	return worker, url
}

// putConnector tries until the worker has joined its group.
func putConnector(t *testing.T, url string, config map[string]string) {
	body, err := json.Marshal(config)
	require.NoError(t, err)
	ctx := patience(t)
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		req, err := http.NewRequestWithContext(ctx, http.MethodPut, url+"connectors/file/config", bytes.NewReader(body))
		require.NoError(c, err)
		req.Header.Set("Content-Type", "application/json")
		resp, err := http.DefaultClient.Do(req)
		require.NoError(c, err)
		defer resp.Body.Close()
		answer, err := io.ReadAll(resp.Body)
		require.NoError(c, err)
		assert.Less(c, resp.StatusCode, http.StatusMultipleChoices, "%s", answer)
	}, 4*time.Minute, 200*time.Millisecond)
}
