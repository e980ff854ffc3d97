package logs

import (
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/batchtest"
	"github.com/sluice/sluice/protocol/records"
)

func TestAFailingSinkRemembersOnlySoManyProducers(t *testing.T) {
	const remembered = 10_000
	errDown := errors.New("the sink is down")
	s := newSink(func(context.Context, string, []records.Record) error { return errDown }, SinkOptions{})
	for id := range int64(remembered + 10) {
		_, err := s.accept(t.Context(), "orders", 0, batchtest.Sequenced(t, id, 0, 0, "a"))
		require.ErrorIs(t, err, errDown)
	}
	assert.LessOrEqual(t, len(s.producers), remembered)
}
