package reactor

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func FuzzProxyHeader(f *testing.F) {
	const v2 = "\r\n\r\n\x00\r\nQUIT\n"
	for _, header := range []string{
		"PROXY TCP4 1.2.3.4 1.2.3.5 1 2\r\n", "PROXY TCP6 ::1 ::2 1 2\r\n", "PROXY UNKNOWN\r\n",
		v2 + "\x20\x00\x00\x00", v2 + "\x21\x11\x00\x0f123412351122\x04\x00\x00", v2 + "\x21\x11\xff\xff",
	} {
		f.Add([]byte(header+"next"), uint8(7))
	}
	f.Fuzz(func(t *testing.T, data []byte, cut uint8) {
		length, err := proxyHeaderLength(data)
		require.LessOrEqual(t, length, min(len(data), maxProxyV2Bytes))
		if err == nil && length == 0 {
			require.Less(t, len(data), maxProxyV2Bytes, "more would never be looked at")
		}

		// How the bytes arrive changes nothing.
		early, earlyErr := proxyHeaderLength(data[:min(int(cut), len(data))])
		switch {
		case earlyErr != nil:
			require.Error(t, err)
		case early > 0 || length > 0 && int(cut) >= length:
			require.Equal(t, length, early)
		}
		if length > 0 {
			if source, destination, err := proxiedAddresses(data[:length]); err == nil && source != nil {
				require.True(t, addressOf(source).IsValid() && addressOf(destination).IsValid())
				require.Equal(t, source.Port, int(uint16(source.Port)))
			}
		}
	})
}
