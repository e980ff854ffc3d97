package handlers

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// A Feature is a versioned ability of a whole cluster, such as transaction.version, which clients learn of through
// ApiVersions (KIP-584).
type Feature struct {
	// Name is the one that clients know the feature by.
	Name string

	// MinLevel and MaxLevel are the levels that this server can work at.
	MinLevel, MaxLevel int16

	// Level returns the level that the cluster works at now, or zero if the feature is off. It may rise, but must
	// never fall: clients tell the newer of two answers by the sum of the levels. It is called concurrently, before
	// login too, and must not block. If it is nil, the level is MaxLevel.
	Level func() int16
}

// Features has ApiVersions report features wherever the route is served.
func (r Route) Features(features ...Feature) Route {
	r.features = slices.Concat(r.features, features)
	return r
}

func listFeatures(features []Feature, resp *kmsg.ApiVersionsResponse) {
	if len(features) > 0 {
		resp.FinalizedFeaturesEpoch = 0
	}
	for _, f := range features {
		resp.SupportedFeatures = append(resp.SupportedFeatures, kmsg.ApiVersionsResponseSupportedFeature{
			Name: f.Name, MinVersion: f.MinLevel, MaxVersion: f.MaxLevel,
		})
		level := f.MaxLevel
		if f.Level != nil {
			level = f.Level()
		}
		if level > 0 {
			resp.FinalizedFeaturesEpoch += int64(level)
			resp.FinalizedFeatures = append(resp.FinalizedFeatures, kmsg.ApiVersionsResponseFinalizedFeature{
				Name: f.Name, MinVersionLevel: level, MaxVersionLevel: level,
			})
		}
	}
}
