package member

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/examples/broker/internal/cluster/quorum"
)

// FuzzRoster covers the list of voters that a controller sends, and that voters.json keeps.
func FuzzRoster(f *testing.F) {
	f.Add([]byte(`{"Voters":[{"ID":1,"Addr":"a:1","Directory":"EeY0WdrdVYLxfeQ66sVY1A"},{"ID":2}],"Changed":true}`))
	f.Add([]byte(`{"Voters":[{"ID":-1},{"ID":3,"Addr":"b:1"},{"ID":3,"Addr":"b:1"}]}`))
	f.Add([]byte(`{"Voters":null}`))
	f.Fuzz(func(t *testing.T, encoded []byte) {
		var roster quorum.Roster
		if json.Unmarshal(encoded, &roster) != nil {
			return
		}
		m := New(Options{NodeID: 1, Known: roster, Seeds: []string{"seed:1"}})
		m.finder.refer(roster.Voters)
		found, seen := m.finder.candidates(), map[quorum.Voter]bool{}
		require.NotEmpty(t, found, "whatever it has heard, the node has somewhere to look")
		for _, v := range found {
			require.False(t, v.ID == 1 || seen[v], "it would dial itself, or a voter twice: %v", found)
			seen[v] = true
		}
	})
}
