package client_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/reactor/client"
)

func TestAPasswordFileMayBeSavedByAnyEditor(t *testing.T) {
	flags := client.SecurityFlags{SASLMechanism: "plain", SASLUser: "u", SASLPasswordFile: filepath.Join(t.TempDir(), "p")}
	for _, text := range []string{"a b", "a b\n", "\uFEFFa b \r\n\r\n", "\n a b\nanother line", "\xff\xfea\x00 \x00b\x00\r\x00\n\x00"} {
		require.NoError(t, os.WriteFile(flags.SASLPasswordFile, []byte(text), 0o600))
		_, mechanism, err := flags.Load("--")
		require.NoError(t, err)
		_, token, err := mechanism.Authenticate(t.Context(), "")
		require.NoError(t, err)
		assert.Equal(t, "\x00u\x00a b", string(token), "%q", text)
	}
	require.NoError(t, os.WriteFile(flags.SASLPasswordFile, []byte("\r\n"), 0o600))
	_, _, err := flags.Load("--upstream-")
	assert.ErrorContains(t, err, "--upstream-sasl-password-file: "+flags.SASLPasswordFile+" is empty")
}
