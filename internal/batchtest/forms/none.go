package forms

import "slices"

// These vary the encoding of the first record, which in an uncompressed form has a null value.
var noneForms = table{
	{"plain", Nobody, few, slices.Clone[[]byte]},
	{"low record attributes", Nobody, few, flipping(slices.Clone[[]byte], 1, 0x7f)},
	{"high record attribute", "aiokafka", few, flipping(slices.Clone[[]byte], 1, 0x80)},
	{"null with a length of -2", "sarama", few, flipping(slices.Clone[[]byte], valueLengthAt, 2)},
	{"padded timestamp", Nobody, few, padded(2, 10)},
	{"padded length", Nobody, few, padded(valueLengthAt, 5)},
	{"length of six bytes", Kafka, few, padded(valueLengthAt, 6)},
}

// valueLengthAt follows the record's length, its attributes, two deltas and the key.
const valueLengthAt = 5 + len("key0")

// padded stretches a varint of one byte in the first record.
func padded(at, bytes int) compressor {
	return func(plain []byte) []byte {
		out := slices.Insert(slices.Clone(plain), at+1, append(slices.Repeat([]byte{0x80}, bytes-2), 0)...)
		out[at] |= 0x80
		out[0] += byte(2 * (bytes - 1))
		return out
	}
}
