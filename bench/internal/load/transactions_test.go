package load

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sluice/sluice/planes/brokertest"
)

func TestTransactionsCountOnlyIfTheyCanBeRead(t *testing.T) {
	t.Parallel()
	addr := brokertest.Start(t).Bootstrap()
	admin, err := kadm.NewOptClient(kgo.SeedBrokers(addr))
	require.NoError(t, err)
	defer admin.Close()
	_, err = admin.CreateTopic(t.Context(), 2, 1, nil, "small")
	require.NoError(t, err)
	transactors, err := NewTransactors(t.Context(), addr, "small", 2, 3)
	require.NoError(t, err)
	defer transactors.Close()

	result, err := transactors.Run(t.Context(), time.Millisecond)
	require.NoError(t, err)
	counts := transactors.committed
	require.EqualValues(t, counts[0]+counts[1]+counts[2]-3*2, result.Requests, "each had been to each partition")
	require.NoError(t, transactors.Verify(t.Context()))

	counts[0]++
	brief, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	require.ErrorContains(t, transactors.Verify(brief), "cannot be read")
	counts[1] = 0
	require.ErrorIs(t, transactors.Verify(t.Context()), ErrWrongReply)
}
