package node

import (
	"errors"
	"math"
	"strconv"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/planes/settings"
)

const (
	cleanerRateName = "log.cleaner.io.max.bytes.per.second"
	balanceRateName = "auto.balance.bytes.per.second"

	// unlimitedRate is more bytes a second than any machine moves.
	unlimitedRate = 1 << 50
)

func rateSettings() []settings.Setting {
	return []settings.Setting{
		{Name: cleanerRateName, Default: "1.7976931348623157E308", Check: checkCleanerRate,
			Live: true, Dynamic: true, Type: kmsg.ConfigTypeDouble,
			Doc: "How fast compaction may read and write."},
		{Name: balanceRateName, Default: "0", Check: between(0, math.MaxInt), Live: true,
			Doc: "How fast balancing may copy to or from a broker, from feature level 2; 0 for no limit."},
	}
}

// checkCleanerRate takes a fraction, as Kafka does.
func checkCleanerRate(value string) error {
	if rate, err := strconv.ParseFloat(value, 64); err != nil || math.IsNaN(rate) || rate < 1 {
		return errors.New("must be a number of bytes that is at least 1")
	}
	return nil
}

// byteRate returns a function that reads a rate as it stands, or 0 if it is no limit.
func (n *node) byteRate(name string) func() int64 {
	return func() int64 {
		if rate, _ := strconv.ParseFloat(n.settings.Load().Get(name), 64); rate < unlimitedRate {
			return int64(rate)
		}
		return 0
	}
}
