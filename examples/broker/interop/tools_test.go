package interop

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestKafkasOwnTools(t *testing.T) {
	t.Parallel()
	addr := startCluster(t, oneNode).Node(1).Advertised
	run := func(input, tool, flags string) string {
		cmd := exec.CommandContext(patience(t), kafkaDir+"/kafka.sh", append([]string{tool, "--bootstrap-server", addr}, strings.Fields(flags)...)...)
		cmd.Stdin = strings.NewReader(input)
		output, err := cmd.CombinedOutput()
		require.NoError(t, err, "%s %s: %s", tool, flags, output)
		require.NotRegexp(t, `ERROR|Error|Exception`, string(output), "%s %s", tool, flags)
		return string(output)
	}
	run("one\ntwo\nthree\n", "console-producer", "--topic words")
	assert.Contains(t, run("", "console-consumer", "--topic words --group readers --from-beginning --max-messages 2"), "one\ntwo\n")
	assert.Contains(t, run("", "consumer-groups", "--list"), "readers")
	assert.Regexp(t, `readers +words +0 +2 +3 +1`, run("", "consumer-groups", "--describe --group readers"))
	run("", "consumer-groups", "--group readers --topic words --reset-offsets --shift-by -1 --execute")
	assert.Contains(t, run("", "console-consumer", "--topic words --group readers --max-messages 2"), "two\nthree\n")
	assert.Contains(t, run("", "console-consumer", "--topic __consumer_offsets --from-beginning --max-messages 4 --formatter org.apache.kafka.tools.consumer.OffsetsMessageFormatter"),
		`"group":"readers","topic":"words"`)
	assert.Contains(t, run("", "consumer-groups", "--delete-offsets --group readers --topic words"), "Successful")
	assert.Contains(t, run("", "consumer-groups", "--delete --group readers"), "was successful")

	assert.Contains(t, run("", "producer-perf-test", "--topic load --num-records 100000 --record-size 100 --throughput -1"), "100000 records sent")
	assert.Contains(t, run("", "consumer-perf-test", "--topic load --num-records 100000 --timeout 60000"), ", 100000, ")
}
