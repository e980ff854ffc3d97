//go:build planted

package planes_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// Each bug is compiled into a copy of the server, which the model test must then fail.
// The short form checks that every bug can still be planted, and runs the first two.
func TestModelCatchesPlantedBugs(t *testing.T) {
	for i, bug := range []struct{ name, file, right, wrong, complaint string }{
		{"a reply overtakes a parked one", "handlers/order.go",
			"if c.pending.Len() == 0 {\n\t\tc.send(call)", "if call.state == running || c.pending.Len() == 0 {\n\t\tc.send(call)", "out of order"},
		{"any route overlaps", "handlers/nextstep.go", "len(s.calls) > 0 && !r.overlaps", "false", "was parked"},
		{"requests run after a failure", "handlers/order.go",
			`c.pipe.Refuse(reason, fmt.Errorf("%s v%d: %w", call.route.name, call.version, err))`, "", "after a failure"},
		{"a frame is freed while its call is parked", "handlers/order.go", "case call.delayed():", "case call.delayed(): call.ReleaseFrame()", "is damaged"},
		{"a dropped reply keeps its regions", "requestchannel/segment.go", "c.releaseRegion(s.FileRegion)", "_ = s", "regions released"},
		{"a short write skips a byte", "requestchannel/outbound.go", "s.region.Offset += int64(n)", "s.region.Offset += int64(n) + 1", "damaged or out of order"},
		{"a dropped reply stays in the budget", "requestchannel/segment.go", "c.charge(s.kind, -s.cost)", "if written { c.charge(s.kind, -s.cost) }", "no connection or memory is left"},
		{"a turn to read is never given up", "requestchannel/inbound.go", "c.ch.budget.EndTurn(&c.account, unfinishedBytes)", "false", "stalled"},
	} {
		t.Run(bug.name, func(t *testing.T) {
			t.Parallel()
			original, err := filepath.Abs(filepath.Join("..", bug.file))
			require.NoError(t, err)
			source, err := os.ReadFile(original)
			require.NoError(t, err)
			require.Equal(t, 1, strings.Count(string(source), bug.right), "the code has changed, so plant this bug anew")
			if i >= 2 && os.Getenv("SLUICE_FULL") == "" {
				t.Skip("needs SLUICE_FULL=1, as it compiles the tests again")
			}
			planted, overlay := filepath.Join(t.TempDir(), "planted.go"), filepath.Join(t.TempDir(), "overlay.json")
			require.NoError(t, os.WriteFile(planted, []byte(strings.Replace(string(source), bug.right, bug.wrong, 1)), 0o600))
			replacements, err := json.Marshal(map[string]map[string]string{"Replace": {original: planted}})
			require.NoError(t, err)
			require.NoError(t, os.WriteFile(overlay, replacements, 0o600))

			output, err := exec.CommandContext(t.Context(), "go", "test", "-overlay", overlay, "-vet=off", "-failfast", "-run", "TestModelOf", ".").CombinedOutput()
			require.Error(t, err)
			require.Contains(t, string(output), bug.complaint)
		})
	}
}
