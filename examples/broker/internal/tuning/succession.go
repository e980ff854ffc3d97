package tuning

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/sluice/sluice/planes/settings"
)

// An Install makes the running server match some settings. After an error, nothing has changed.
type Install func(*InForce) error

// Follow returns the settings for newly stored values. It returns them even with install's error, since
// the logs must obey what is stored.
func (f *InForce) Follow(stored Stored, install Install) (*InForce, error) {
	next := f.with(stored)
	if len(next.secured.values) == 0 && len(f.secured.values) > 0 {
		// The file's certificates may have been renewed since it was read, and any value has them read again.
		const harmless = "advertised.listeners"
		fresh := secure(f.Static, map[string]string{harmless: f.Static.Get(harmless)})
		next = apply(f.Static, stored, &secured{settings: fresh.settings})
	}
	return f.giveWayTo(next, install)
}

// Reload returns the settings for a file that has been read again, and reads the files that stored values name.
func (f *InForce) Reload(static *settings.Settings, install Install) (*InForce, error) {
	next := apply(static, f.Stored, secure(static, f.Stored.Listeners()))
	for _, name := range slices.Sorted(maps.Keys(next.secured.refused)) {
		if f.Refused[name] == nil { // dropping it could let in those whom it keeps out
			return nil, fmt.Errorf("the stored %s would be lost, so mend or delete it: %w", name, next.Refused[name])
		}
	}
	return f.giveWayTo(next, install)
}

// with reads files only if the listeners' values differ from those in force.
func (f *InForce) with(stored Stored) *InForce {
	if values := stored.Listeners(); !maps.Equal(values, f.secured.values) {
		return apply(f.Static, stored, secure(f.Static, values))
	}
	return apply(f.Static, stored, f.secured)
}

// giveWayTo installs next. If the system denies it a port or a thread, the value that asked for one stays as
// it was, is described so, and is tried again at the next change or reload.
func (f *InForce) giveWayTo(next *InForce, install Install) (*InForce, error) {
	err := install(next)
	if err == nil {
		return next.described(), nil
	}
	either := maps.Clone(f.Applied)
	maps.Copy(either, next.Applied)
	suspects := slices.DeleteFunc(slices.Sorted(maps.Keys(either)), func(name string) bool {
		return !takesResources(name) || next.Applied[name] == f.Applied[name]
	})
	for _, names := range append(slices.Collect(slices.Chunk(suspects, 1)), suspects) {
		held := next.with(Stored{
			Cluster: heldBack(next.Stored.Cluster, f.resolved.Cluster, names),
			Own:     heldBack(next.Stored.Own, f.resolved.Own, names),
		})
		held.described().Stored = next.Stored
		if len(names) == 0 || install(held) != nil {
			continue
		}
		for _, name := range names {
			held.Refused[name] = err
		}
		return held, nil
	}
	return next.described(), err
}

func takesResources(name string) bool {
	return name == "num.network.threads" || name == "num.io.threads" || strings.Contains(name, "max.connection") ||
		settings.AboutListeners(name) && listenerOf(name) == ""
}

// heldBack returns wanted, in which the named values are as in old.
func heldBack(wanted, old map[string]string, names []string) map[string]string {
	held := map[string]string{}
	maps.Copy(held, wanted)
	for _, name := range names {
		delete(held, name)
		if value, wasSet := old[name]; wasSet {
			held[name] = value
		}
	}
	return held
}
