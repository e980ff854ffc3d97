package topicconfig

import (
	"errors"
	"strconv"
	"strings"
)

// Replicas is a set of one topic's replicas. The zero value is empty.
type Replicas struct {
	all    bool
	listed map[replica]bool
}

type replica struct{ partition, broker int32 }

// Has reports whether the set holds a broker's replica of a partition.
func (r Replicas) Has(partition, broker int32) bool {
	return r.all || r.listed[replica{partition, broker}]
}

func (r *Replicas) parse(items []string) error {
	if r.all = len(items) == 1 && items[0] == "*"; r.all || len(items) == 0 {
		return nil
	}
	r.listed = make(map[replica]bool, len(items))
	for _, item := range items {
		left, right, _ := strings.Cut(item, ":")
		partition, leftErr := strconv.ParseUint(left, 10, 31)
		broker, rightErr := strconv.ParseUint(right, 10, 31)
		if leftErr != nil || rightErr != nil {
			return errors.New("* or a list of partition:broker pairs, such as 0:1,0:2")
		}
		r.listed[replica{int32(partition), int32(broker)}] = true
	}
	return nil
}
