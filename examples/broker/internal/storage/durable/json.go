package durable

import (
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
)

// ErrDamaged is wrapped by the error for a file that does not hold what was written to it.
var ErrDamaged = errors.New("damaged")

// A checked value is stored with a checksum, since JSON with one digit changed is still JSON.
type checked struct {
	CRC   *uint32         `json:"crc32"`
	Value json.RawMessage `json:"value"`
}

// Encode returns the contents of a file for [ReadJSON]. The value must be one that JSON can hold.
func Encode[T any](value T) []byte {
	data, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return fmt.Appendf(nil, "{\"crc32\":%d,\"value\":%s}\n", crc32.ChecksumIEEE(data), data)
}

// ReadJSON returns the value in a file that holds the result of [Encode], or zero and an error.
func ReadJSON[T any](path string) (T, error) {
	var value, zero T
	data, err := os.ReadFile(path)
	if err != nil {
		return zero, err
	}
	var c checked
	if json.Unmarshal(data, &c) != nil || c.CRC == nil || *c.CRC != crc32.ChecksumIEEE(c.Value) || json.Unmarshal(c.Value, &value) != nil {
		return zero, fmt.Errorf("%s is %w", path, ErrDamaged)
	}
	return value, nil
}
