// Package tuning works out a node's settings from its file and from the values that administrators
// have stored in the metadata. As in Kafka, a value stored for the node beats one stored for the whole
// cluster, which beats the file.
package tuning

import (
	"maps"
	"slices"

	"github.com/sluice/sluice/examples/broker/internal/cluster/metadata"
	"github.com/sluice/sluice/handlers/logs/topicapi"
	"github.com/sluice/sluice/handlers/logs/topicconfig"
	"github.com/sluice/sluice/planes/settings"
)

// Stored are the values that the metadata holds for a node.
type Stored struct{ Cluster, Own map[string]string }

// StoredFor returns a node's values in an image.
func StoredFor(id int32, image *metadata.Image) Stored {
	return Stored{Cluster: image.BrokerConfigs(metadata.AllBrokers), Own: image.BrokerConfigs(id)}
}

// Equal reports whether both hold the same values.
func (s Stored) Equal(other Stored) bool {
	return maps.Equal(s.Cluster, other.Cluster) && maps.Equal(s.Own, other.Own)
}

// InForce is a node's settings at one moment. It never changes.
type InForce struct {
	// Static is the file and the flags. Settings is that with Applied laid over it.
	Static, Settings *settings.Settings
	Stored           Stored

	// Applied are the stored values that count. Refused has the reason for each that does not suit this
	// node, as may happen once its file has changed.
	Applied map[string]string
	Refused map[string]error

	TopicDefaults topicconfig.Defaults

	// Own and Cluster are what DescribeConfigs shows of the node, and of the values stored for all.
	Own, Cluster []topicapi.Setting

	// Host is the node that runs with these. Without one, no listener can be changed.
	Host *Host

	resolved Stored // Stored, but for the changes that the server could not make
	secured  *secured
}

// A Host is what a change to a node's listeners needs of that node.
type Host struct {
	ID int32
	// Admit says why the node's listeners may not become those of next.
	Admit func(next *settings.Settings) error
	// Reread reads the certificates and users again.
	Reread func()
}

// Resolve cannot fail, so that nothing that is stored can keep a node from starting.
func Resolve(static *settings.Settings, stored Stored) *InForce {
	return apply(static, stored, secure(static, stored.Listeners())).described()
}

// apply is Resolve without the descriptions.
func apply(static *settings.Settings, stored Stored, listeners *secured) *InForce {
	f := &InForce{
		Static: static, Stored: stored, resolved: stored, secured: listeners,
		Applied: map[string]string{}, Refused: map[string]error{},
	}
	maps.Copy(f.Applied, stored.Cluster)
	maps.Copy(f.Applied, stored.Own)
	maps.DeleteFunc(f.Applied, func(name, _ string) bool { return isThrottle(name) || settings.AboutListeners(name) })
	var err error
	if f.Settings, err = listeners.settings.With(f.Applied); err != nil {
		f.applyOneByOne()
	}
	maps.Copy(f.Refused, listeners.refused)
	maps.Copy(f.Applied, f.withoutRefused(listeners.values))
	f.TopicDefaults = topicDefaults(f.Settings)
	return f
}

// applyOneByOne keeps every value that it can. It goes round twice, since one may depend on another.
func (f *InForce) applyOneByOne() {
	waiting := f.Applied
	f.Settings, f.Applied = f.secured.settings, map[string]string{}
	for range 2 {
		clear(f.Refused)
		for _, name := range slices.Sorted(maps.Keys(waiting)) {
			next, err := f.Settings.With(map[string]string{name: waiting[name]})
			if err != nil {
				f.Refused[name] = err
				continue
			}
			f.Settings, f.Applied[name] = next, waiting[name]
			delete(waiting, name)
		}
	}
}
