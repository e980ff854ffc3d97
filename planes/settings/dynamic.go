package settings

import (
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
)

// With returns settings in which values beat the file and the overrides, for Server.Reconfigure. Only
// Dynamic settings can be changed so, and none of the control plane's is, so that a mistake can be undone
// through it. To reload, keep s, and call With on its successor.
//
// If any name is [AboutListeners], the certificates and users are read again. Otherwise With does no IO.
func (s *Settings) With(values map[string]string) (*Settings, error) {
	s, err := s.withListeners(values)
	if err != nil {
		return nil, err
	}
	next := new(*s)
	next.given, next.listeners = maps.Clone(s.given), slices.Clone(s.listeners)
	for i, l := range s.listeners {
		next.listeners[i] = new(*l)
	}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		next.given[name] = strings.TrimSpace(values[name])
		if err := next.change(name); err != nil {
			return nil, err
		}
	}
	if err := next.checkAdmission(&next.data, false); err != nil {
		return nil, err
	}
	return next, nil
}

// change applies a value that has just been put among the given ones.
func (s *Settings) change(name string) error {
	own, isOwn := s.options.own(name)
	k, isSluices := parseKey(name)
	switch d := s.declaration(name); {
	case !isOwn && !isSluices && !isQuota(name):
		return fmt.Errorf("there is no setting %.200q", name)
	case !d.Dynamic && !d.Live:
		return fmt.Errorf("%.200s is not dynamic: change it in the settings file, and restart", name)
	case !d.Dynamic:
		return fmt.Errorf("%.200s is not dynamic: change it in the settings file, and reload that", name)
	case isOwn:
		return s.checkOwn(own)
	case AboutListeners(name):
		return nil
	}
	if err := s.changeLimit(k, s.given[name]); err != nil {
		return s.blame(name, err)
	}
	return nil
}

func (s *Settings) changeLimit(k key, value string) error {
	if k.listener != "" {
		l := s.listener(strings.ToUpper(k.listener))
		if l == nil || l.control || k.listener != strings.ToLower(l.Name) {
			return errors.New("must name one of the data plane's listeners, in lower case")
		}
		return k.row.listener(l, value)
	}
	if k.name == overridesName {
		if _, err := listOf(requireAddress)(value); err != nil {
			return err
		}
	}
	return k.plane(&s.data, value)
}

func requireAddress(override string) (netip.Addr, error) {
	host := override[:max(strings.LastIndex(override, ":"), 0)]
	address, err := netip.ParseAddr(strings.Trim(host, "[] "))
	if err != nil {
		return address, errors.New("must be address:count; a host's name is looked up only in the settings file")
	}
	return address, nil
}
