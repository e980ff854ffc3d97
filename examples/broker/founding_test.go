package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/examples/broker/internal/testkit/clustertest"
)

// No address in these files is dialled.
func TestANodeMeantForAClusterDoesNotFoundItsOwn(t *testing.T) {
	t.Parallel()
	const listeners = "listeners=PLAINTEXT://127.0.0.1:9192,CONTROLLER://127.0.0.1:9193"
	const names = "controller.listener.names=CONTROLLER"
	existing := t.TempDir()
	start(t, existing).kill(t)
	for _, lines := range [][]string{
		{zooKeeperName + "=localhost:2181,localhost:2182/kafka"},
		{zooKeeperName + "=localhost:2181", "default.replication.factor=3"},
	} {
		dir, file := t.TempDir(), writeFile(t, lines...)
		requireRefusal(t, "set controller.quorum.voters=ID@HOST:PORT", dir, "--config", file)
		assert.Empty(t, filesUnder(t, dir))

		broker := start(t, existing, "--config", file)
		broker.kill(t)
		assert.Contains(t, broker.log.String(), "suggests a cluster of several nodes")
	}
	second := writeFile(t, zooKeeperName+"=localhost:2181", "broker.id=2")
	requireRefusal(t, zooKeeperName, t.TempDir(), "--config", second)

	for _, file := range []string{
		"../../planes/settings/testdata/server.properties",
		writeFile(t, bootstrapName+" = LOCALHOST:9193 , ", listeners, names),
		writeFile(t, zooKeeperName+"=localhost:2181", "broker.id=0", "offsets.topic.replication.factor=1"),
	} {
		broker := start(t, t.TempDir(), "--config", file)
		broker.kill(t)
		assert.NotContains(t, broker.log.String(), "suggests a cluster")
	}
}

func TestANodeWithBootstrapServersWaitsForItsCluster(t *testing.T) {
	t.Parallel()
	c := clustertest.New(t, oneAndSpares(t, 2))
	joiner := c.Node(2)
	joiner.Start()
	awaitLogged(c, joiner, "a new cluster is founded only by nodes that are in their own --voters")
	require.Error(t, joiner.Ready())
	c.Node(1).Start()
	c.AwaitReady()
	assert.NotContains(t, joiner.Log(), "became the controller")
	c.AwaitVoters(joiner, c.Node(1))
}

// The first release ignored the setting, so each node of such a file became a cluster of one.
func TestALoneDirectoryOutlastsBootstrapServersOfAnotherCluster(t *testing.T) {
	t.Parallel()
	other, dir := start(t, t.TempDir()), t.TempDir()
	metadataFor(t, other.data)
	lone := start(t, dir, "--override", "feature.level.max=1")
	id := metadataFor(t, lone.data).ClusterID
	lone.kill(t)
	lone = start(t, dir, "--override", bootstrapName+"="+other.control)
	assert.Equal(t, id, metadataFor(t, lone.data).ClusterID)
}

func TestClusterIDIsHonouredForANewDirectory(t *testing.T) {
	t.Parallel()
	const id = "q1Sh-9_ISia_zwGINzRvyQ"
	dir := t.TempDir()
	voter := start(t, dir, "--override", "cluster.id="+id)
	require.Equal(t, new(id), metadataFor(t, voter.data).ClusterID)
	stranger := asSecondBroker(t, voter, "--override", "cluster.id=other")
	requireRefusal(t, "from another cluster", t.TempDir(), stranger...)
	voter.kill(t)

	voter = start(t, dir, "--override", "cluster.id=other", "--override", foundingName+"=false")
	assert.Equal(t, new(id), metadataFor(t, voter.data).ClusterID)
	voter.kill(t)
	assert.Contains(t, voter.log.String(), "cluster.id is ignored")
}

func TestALoneVoterCanBeForbiddenToFound(t *testing.T) {
	t.Parallel()
	requireRefusal(t, "founding a new cluster is forbidden", t.TempDir(), "--override", foundingName+"=false")
}

const (
	bootstrapName = "controller.quorum.bootstrap.servers"
	zooKeeperName = "zookeeper.connect"
	foundingName  = "controller.quorum.founding.enable"
)
