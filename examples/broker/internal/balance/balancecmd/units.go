package balancecmd

import (
	"fmt"
	"math"
	"strconv"
	"strings"
)

var units = []string{"B", "KiB", "MiB", "GiB", "TiB", "PiB"}

// A rate is bytes a second, given as a number with or without one of the units.
type rate int64

func (r *rate) UnmarshalText(text []byte) error {
	number, unit := strings.TrimSuffix(string(text), "/s"), 1.0
	for power := len(units) - 1; power >= 0; power-- {
		if rest, found := strings.CutSuffix(number, units[power]); found {
			number, unit = rest, math.Pow(1024, float64(power))
			break
		}
	}
	n, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
	if inRange := n == 0 || n*unit >= 1 && n*unit <= 1<<50; err != nil || !inRange {
		return fmt.Errorf("must be bytes a second up to 1PiB, such as 1000000, 512KiB or 50MiB, not %.40q", text)
	}
	*r = rate(n * unit)
	return nil
}

func size(bytes int64) string {
	if bytes < 1024 {
		return fmt.Sprint(bytes, " B")
	}
	n, power := float64(bytes), 0
	for ; n >= 1024 && power < len(units)-1; power++ {
		n /= 1024
	}
	return fmt.Sprintf("%.1f %s", n, units[power])
}
