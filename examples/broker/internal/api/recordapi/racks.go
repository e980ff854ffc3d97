package recordapi

import rules "github.com/sluice/sluice/handlers/logs/recordapi"

// racks lets the library's Fetch serve consumers from followers.
type racks struct{}

func (racks) Nearest(p rules.Partition, rack string, offset int64) (int32, bool) {
	return p.(partition).Nearest(rack, offset)
}

func (racks) Serving(p rules.Partition, rack string, epoch int32) (rules.Standing, error) {
	return p.(partition).Serving(rack, epoch)
}
