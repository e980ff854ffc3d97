package transactions

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Listing needs no rights, so anyone could otherwise keep a processor busy for minutes.
func TestAListIsRefusedIfItsPatternIsShortButCostly(t *testing.T) {
	c, err := New(Options{Cluster: struct{ Cluster }{}})
	require.NoError(t, err)
	defer c.Close()
	for repeats, want := range map[int]error{1: nil, 100: kerr.InvalidRegularExpression} {
		req := &kmsg.ListTransactionsRequest{TransactionalIDPattern: new(strings.Repeat(`(.?){1000}`, repeats))}
		var resp kmsg.ListTransactionsResponse
		require.NoError(t, c.list(t.Context(), req, &resp))
		assert.Equal(t, want, kerr.ErrorForCode(resp.ErrorCode))
	}
}
