//go:build !linux

package quorum

import "errors"

func birthOf(string) int64 { return 0 }

func allocate(string, int64) error { return errors.ErrUnsupported }
