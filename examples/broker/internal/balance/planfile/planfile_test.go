package planfile

import (
	"bytes"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/sluice/sluice/examples/broker/internal/balance/balancer"
)

const sample = `{"version": 1, "partitions": [
  {"topic": "a", "partition": 0, "replicas": [1, 2], "log_dirs": ["any", "any"]},
  {"topic": "a", "partition": 1, "replicas": [2, 0], "bytes": 7}
]}`

func read(text string) ([]balancer.Partition, error) {
	return Read(strings.NewReader(text), func(id int32) bool { return id >= 0 && id < 3 })
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(sample)
	require.NoError(t, err)
	for _, text := range []string{sample, wide, "\uFEFF\r\n" + strings.ReplaceAll(sample, "\n", "\r\n") + "\r\n\r\n", strings.Replace(sample, `"version": 1,`, "", 1)} {
		partitions, err := read(text)
		require.NoError(t, err)
		assert.Equal(t, []balancer.Partition{{Topic: "a", Replicas: []int32{1, 2}}, {Topic: "a", Index: 1, Replicas: []int32{2, 0}, Bytes: 7}}, partitions)
	}
}

func TestErrorsNameThePlace(t *testing.T) {
	const second = "line 3, column 3: partitions[1]: "
	for _, c := range []struct{ old, with, want string }{
		{"[2, 0]", "[2, 9]", second + `partition 1 of "a" has a replica on unknown broker 9`},
		{"[2, 0]", "[2, 2]", second + `partition 1 of "a" repeats broker 2`},
		{"[2, 0]", "[]", second + `partition 1 of "a" has 0 replicas`},
		{"[2, 0]", "[2, null]", second + `"replicas" must be a list of broker ids`},
		{"[2, 0]", `[2, "0"]`, second + `"replicas" must be a list of broker ids, and has a JSON string`},
		{"[2, 0]", "[2, 0,]", "line 3, column 52: malformed JSON"},
		{`"partition": 1`, `"partition": 0`, second + `partition 0 of "a" is also at line 2, column 3`},
		{`"partition": 1`, `"partition": -1`, second + `"partition" must be a whole number from 0`},
		{`"partition": 1`, `"partition": 1.5`, second + `"partition" must be a whole number from 0`},
		{`"partition": 1`, `"partiton": 1`, second + "each entry must be an object with"},
		{`"bytes": 7`, `"bytes": -7`, "negative size"},
		{`"a", "partition": 1`, `"a b", "partition": 1`, second},
		{`"version": 1`, `"version": 2`, `line 1, column 13: the version must be 1`},
		{`"partitions"`, `"topics"`, "line 1, column 1: the file must be of the form"},
		{"\n]}", "", "line 3, column 64: malformed JSON: unexpected end"},
		{"\n]}", "\n]}\n{}", "line 5, column 1: malformed JSON"},
		{sample, "[]", "line 1, column 1: the file must be of the form"},
		{sample, " \n", "the file is empty"},
	} {
		_, err := read(strings.Replace(sample, c.old, c.with, 1))
		assert.ErrorContains(t, err, c.want, c.with)
	}
}

// FuzzRead requires whatever is read to be written in a form that reads the same.
func FuzzRead(f *testing.F) {
	f.Add(sample)
	f.Add(`{"partitions":[]}`)
	f.Fuzz(func(t *testing.T, text string) {
		partitions, err := read(text)
		if err != nil {
			return
		}
		var changes []balancer.Change
		for i := range partitions {
			partitions[i].Bytes = 0
			changes = append(changes, balancer.Change{Partition: &partitions[i], Target: partitions[i].Replicas})
		}
		var written bytes.Buffer
		require.NoError(t, Write(&written, changes))
		again, err := read(written.String())
		require.NoError(t, err)
		require.Equal(t, partitions, again)
	})
}
