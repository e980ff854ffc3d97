package tuning

import (
	"maps"
	"slices"
	"strings"

	"github.com/sluice/sluice/planes/settings"
)

const listenersName, listenerPrefix = "listeners", "listener.name."

// Listeners returns the values that are about the node's listeners. They may be secrets.
func (s Stored) Listeners() map[string]string {
	values := map[string]string{}
	for name, value := range s.Own {
		if settings.AboutListeners(name) {
			values[name] = value
		}
	}
	return values
}

// secured is the file with the listeners' stored values laid over it. Making one reads certificates and
// users, so it is kept while those values stay the same.
type secured struct {
	settings *settings.Settings
	values   map[string]string
	refused  map[string]error
}

func secure(static *settings.Settings, values map[string]string) *secured {
	s := &secured{settings: static, values: values, refused: map[string]error{}}
	names := slices.Sorted(maps.Keys(values))
	if len(names) == 0 || s.try(names) {
		return s
	}
	// One listener's missing certificate must not give another the file's users back.
	byListener := map[string][]string{}
	for _, name := range names {
		listener := listenerOf(name)
		if !lists(static.Get(listenersName), listener) {
			listener = "" // it comes and goes with the list of listeners
		}
		byListener[listener] = append(byListener[listener], name)
	}
	for _, listener := range slices.Sorted(maps.Keys(byListener)) {
		if group := byListener[listener]; !s.try(group) && listener != "" {
			s.tryOneByOne(group)
		}
	}
	return s
}

// tryOneByOne goes round twice, since one value may depend on another, as ssl.client.auth does on a truststore.
func (s *secured) tryOneByOne(names []string) {
	for range 2 {
		names = slices.DeleteFunc(names, func(name string) bool { return s.try([]string{name}) })
	}
}

// try applies all of the named values, or none.
func (s *secured) try(names []string) bool {
	values := map[string]string{}
	for _, name := range names {
		values[name] = s.values[name]
	}
	next, err := s.settings.With(values)
	for _, name := range names {
		if s.refused[name] = err; err == nil {
			s.settings = next
			delete(s.refused, name)
		}
	}
	return err == nil
}

func listenerOf(name string) string {
	rest, prefixed := strings.CutPrefix(name, listenerPrefix)
	if listener, _, _ := strings.Cut(rest, "."); prefixed {
		return listener
	}
	return ""
}

// lists reports whether a value of the setting "listeners" has the named one.
func lists(listeners, name string) bool {
	return slices.ContainsFunc(strings.Split(listeners, ","), func(entry string) bool {
		listed, _, _ := strings.Cut(entry, "://")
		return strings.EqualFold(strings.TrimSpace(listed), name)
	})
}
