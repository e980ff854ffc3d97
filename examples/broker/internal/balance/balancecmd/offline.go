package balancecmd

import (
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/sluice/sluice/examples/broker/internal/balance/balancer"
	"github.com/sluice/sluice/examples/broker/internal/balance/planfile"
)

func readOffline(path, brokers string) (_ *balancer.Cluster, err error) {
	c, listed := &balancer.Cluster{}, map[int32]bool{}
	for item := range strings.SplitSeq(brokers, ",") {
		if strings.TrimSpace(item) == "" {
			continue
		}
		text, rack, _ := strings.Cut(item, ":")
		id, err := strconv.ParseUint(strings.TrimSpace(text), 10, 31)
		if err != nil {
			return nil, fmt.Errorf("--brokers: %.64q must be ID or ID:RACK, such as 0:rackA", item)
		}
		if listed[int32(id)] {
			return nil, fmt.Errorf("--brokers: broker %d is listed twice", id)
		}
		c.Brokers, listed[int32(id)] = append(c.Brokers, balancer.Broker{ID: int32(id), Rack: strings.TrimSpace(rack)}), true
	}
	file := os.Stdin
	if path != "-" {
		if file, err = os.Open(path); err != nil {
			return nil, fmt.Errorf("--assignment: %w", err)
		}
		defer file.Close()
	}
	if c.Partitions, err = planfile.Read(file, func(id int32) bool { return listed[id] }); err != nil {
		return nil, fmt.Errorf("%s: %w", file.Name(), err)
	}
	return c, nil
}
