package seeded

import (
	"bytes"
	"math/rand/v2"

	"pgregory.net/rapid"
)

// Damage returns a file's contents as a bad disk or a crash might leave them.
func Damage(t *rapid.T, data []byte) []byte {
	return DamageWith(rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "damage"), 0)), data) // rapid favours small numbers
}

// DamageWith cuts the contents, flips a bit, or overwrites up to a sector with zeros or noise.
func DamageWith(random *rand.Rand, data []byte) []byte {
	if len(data) == 0 {
		return []byte{byte(random.Uint32())}
	}
	data = bytes.Clone(data)
	at := random.IntN(len(data))
	sector := data[at:min(at+1+random.IntN(512), len(data))]
	switch random.IntN(5) {
	case 0:
		return data[:at]
	case 1:
		clear(sector)
	case 2:
		for i := range sector {
			sector[i] = byte(random.Uint32())
		}
	default:
		data[at] ^= 1 << random.IntN(8)
	}
	return data
}
