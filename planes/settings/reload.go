package settings

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Reload reads the file, the certificates and the users again. It returns settings that
// Server.Reconfigure will take, in which those that cannot change on a running server keep their
// old values, and the names of the ones that were held back. Whatever would stop a start is an error.
func (s *Settings) Reload() (next *Settings, needRestart []string, err error) {
	wanted, err := s.options.load()
	if s.options.fileIsEmpty() { // and would take away every limit and listener
		return nil, nil, fmt.Errorf("the settings file %s is empty; if that is meant, put a comment in it", s.options.File)
	}
	if err != nil {
		return nil, nil, err
	}
	rebinds := s.rebinds(wanted)
	held := maps.Clone(wanted.given)
	for _, name := range slices.Concat(s.givenNames(), wanted.givenNames()) {
		if !s.isFixed(name, wanted, rebinds) {
			continue
		}
		old, wasGiven := s.given[name]
		if delete(held, name); wasGiven {
			held[name] = old
		}
		if now, isGiven := wanted.given[name]; (now != old || isGiven != wasGiven) && s.Get(name) != wanted.Get(name) {
			needRestart = append(needRestart, name)
		}
	}
	if len(needRestart) == 0 {
		return wanted, nil, nil
	}
	slices.Sort(needRestart)
	needRestart = slices.Compact(needRestart)
	if next, err = build(s.options, held); err != nil {
		return nil, nil, fmt.Errorf("changing %s needs a restart, and the other changes depend on it: %w", strings.Join(needRestart, ", "), err)
	}
	return next, needRestart, nil
}

// rebinds reports whether next changes a listener in a way that needs a new socket, or gives a
// bound address to a listener of another name.
func (s *Settings) rebinds(next *Settings) bool {
	for _, old := range s.listeners {
		for _, l := range next.listeners {
			sameSocket := l.Addr == old.Addr && l.protocol == old.protocol && l.control == old.control
			takesAddress := l.Addr == old.Addr && !strings.HasSuffix(l.Addr, ":0")
			if (l.Name == old.Name && !sameSocket) || (l.Name != old.Name && takesAddress) {
				return true
			}
		}
	}
	return false
}

// isFixed reports whether a setting must keep its value until a restart.
func (s *Settings) isFixed(name string, next *Settings, rebinds bool) bool {
	if own, ok := s.options.own(name); ok {
		return !own.Live
	}
	k, known := parseKey(name)
	switch {
	case !known || k.is(live):
		return false
	case k.is(socket):
		return rebinds
	case k.listener != "": // one that is coming or going takes its socket options with it
		listener := strings.ToUpper(k.listener)
		return s.listener(listener) != nil && (rebinds || next.listener(listener) != nil)
	}
	return true
}
