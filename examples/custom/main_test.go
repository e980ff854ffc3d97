package main

import (
	"io"
	"log/slog"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/planes/planestest"
)

func TestDemonstration(t *testing.T) {
	var out, log strings.Builder
	require.NoError(t, run(&out, slog.New(slog.NewTextHandler(&log, nil))))
	assert.Equal(t, "alice got nothing in 100ms\nalice got \"hello from bob\"\n", out.String())
	assert.Equal(t, 2, strings.Count(log.String(), "client=alice key=10001 result=replied"))
	assert.Equal(t, 1, strings.Count(log.String(), "client=bob key=10000 result=replied"))
}

func TestMailboxesAreSeparateOrderedAndBounded(t *testing.T) {
	c, err := dial(planestest.Start(t, newMux(slog.New(slog.DiscardHandler))).Bootstrap(), "test")
	require.NoError(t, err)
	defer c.close()
	for i := range maxMessages {
		require.NoError(t, c.put("a", strconv.Itoa(i)))
	}
	require.ErrorIs(t, c.put("b", "one too many"), errFull)
	_, found, err := c.take("b", 0)
	require.NoError(t, err)
	assert.False(t, found)
	for i := range maxMessages {
		message, _, err := c.take("a", 0)
		require.NoError(t, err)
		require.Equal(t, strconv.Itoa(i), message)
	}
	require.NoError(t, c.put("b", "room again"))
}

func TestMalformedBodyClosesTheConnection(t *testing.T) {
	srv := planestest.Start(t, newMux(slog.New(slog.DiscardHandler)))
	for _, key := range []int16{putAPI.Key, takeAPI.Key} {
		_, err := srv.Dial().Raw(t.Context(), key, 0, []byte{0, 9, 'x'})
		assert.ErrorIs(t, err, io.EOF)
	}
}
