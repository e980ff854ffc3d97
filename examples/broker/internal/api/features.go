package api

import (
	"cmp"
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/examples/broker/internal/cluster/metadata"
	"github.com/sluice/sluice/examples/broker/internal/reject"
	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/handlers/logs/topicapi"
)

// levelFeature is the cluster's feature level, as clients see it. Kafka's features all follow from it.
const levelFeature = "sluice.version"

// The upgrade types of UpdateFeatures.
const upgrade, unsafeDowngrade = 1, 3

// features returns the cluster's own, and those that a broker's coordinators report with their routes.
func (p *plane) features() (own, coordinators []handlers.Feature) {
	level := func() int16 { return int16(p.Member.Image().Level()) }
	fromSecond := func(name string, on int16) handlers.Feature {
		return handlers.Feature{Name: name, MaxLevel: on, Level: func() int16 {
			if level() < metadata.SecondLevel {
				return 0
			}
			return on
		}}
	}
	own = []handlers.Feature{
		{Name: levelFeature, MinLevel: metadata.FirstLevel, MaxLevel: metadata.MaxLevel, Level: level},
		fromSecond("kraft.version", 1),
	}
	return own, []handlers.Feature{fromSecond("group.version", 1), fromSecond("transaction.version", 2)}
}

func (p *plane) featuresRoute() handlers.Route {
	features, coordinators := p.features()
	if p.control || !p.IsBroker { // which have no coordinators
		features = append(features, coordinators...)
	}
	return route(p, 0, 2, updateFeatures).Features(features...)
}

// updateFeatures changes nothing, since the level rises by itself and never falls. It agrees to what is
// so already, and otherwise says what stands in the way (KIP-584, KIP-778).
func updateFeatures(
	ctx context.Context, c *call, req *kmsg.UpdateFeaturesRequest, resp *kmsg.UpdateFeaturesResponse,
) error {
	if err := topicapi.CheckEntries(len(req.FeatureUpdates)); err != nil {
		return err
	}
	ctx, cancel := topicapi.WithTimeout(ctx, req.TimeoutMillis)
	defer cancel()
	_, err := c.sync(ctx)
	var results []kmsg.UpdateFeaturesResponseResult
	for _, update := range req.FeatureUpdates {
		if err == nil {
			err = c.checkUpdate(ctx, update, req.Version)
		}
		results = append(results, kmsg.UpdateFeaturesResponseResult{Feature: update.Feature})
	}
	if resp.ErrorCode, resp.ErrorMessage = explain(err); err == nil {
		resp.Results = results
	}
	return nil
}

func (c *call) checkUpdate(ctx context.Context, update kmsg.UpdateFeaturesRequestFeatureUpdate, version int16) error {
	refuse := func(format string, args ...any) error {
		return reject.With(kerr.InvalidUpdateVersion, "%.64q cannot be set to %d: "+format,
			append([]any{update.Feature, update.MaxVersionLevel}, args...)...)
	}
	own, coordinators := c.features()
	all := slices.Concat(own, coordinators)
	i := slices.IndexFunc(all, func(f handlers.Feature) bool { return f.Name == update.Feature })
	switch {
	case i < 0:
		return refuse("Sluice has no such feature, and its own is %s", levelFeature)
	case version > 0 && (update.UpgradeType < upgrade || update.UpgradeType > unsafeDowngrade):
		return refuse("there is no upgrade type %d", update.UpgradeType)
	case update.MaxVersionLevel == all[i].Level():
		return nil
	case update.MaxVersionLevel < all[i].Level():
		return refuse("it is at %d, and a feature's level never falls", all[i].Level())
	case update.MaxVersionLevel > all[i].MaxLevel:
		return refuse("this release goes up to %d", all[i].MaxLevel)
	}
	state, err := c.quorumState(ctx)
	return cmp.Or(err, refuse("it rises by itself, and waits for the nodes %v, which are down, older or have "+
		"feature.level.max set", state.LevelWaitsFor))
}
