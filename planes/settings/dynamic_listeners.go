package settings

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
)

// AboutListeners reports whether a name is a Dynamic setting that says which listeners there are, or how
// one is secured. Such a value suits only one server, and may be a secret.
func AboutListeners(name string) bool {
	k, known := parseKey(name)
	return known && k.is(dynamic) && k.plane == nil
}

// withListeners builds the settings again with those of the values that are about listeners, if any are.
func (s *Settings) withListeners(values map[string]string) (*Settings, error) {
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(values)), func(name string) bool {
		_, isOwn := s.options.own(name)
		return isOwn || !AboutListeners(name)
	})
	if len(names) == 0 {
		return s, nil
	}
	given := maps.Clone(s.given)
	if s.options.hasControlPlane() { // so that the listeners may be listed as Describe shows them
		given[controllersName] = s.Get(controllersName)
	}
	for _, name := range names {
		given[name] = strings.TrimSpace(values[name])
		if err := s.checkListenerValue(name, given[name]); err != nil {
			return nil, fmt.Errorf("%.200s %w", name, err)
		}
	}
	next, err := (&Settings{options: s.options, given: given, checked: s.given}).build()
	if err != nil {
		return nil, err
	}
	return next, s.checkSuccessor(next)
}

// checkListenerValue does not quote the value, which may be a password or a key.
func (s *Settings) checkListenerValue(name, value string) error {
	k, _ := parseKey(name)
	if k.is(socket) {
		return nil
	}
	if k.listener == "" {
		return errors.New("changes only for one listener, with " + listenerPrefix + "<name>. as its prefix")
	}
	isFile := k.name == keystoreName || k.name == truststoreName
	l := s.listener(strings.ToUpper(k.listener))
	if l != nil && l.control && (!isFile || value != s.Get(s.keyFor(l, k.name).String())) {
		return errors.New("is the control plane's, and changes in the settings file; " +
			"giving the path that a store already has reads it again")
	}
	if !isFile {
		return nil
	}
	if info, err := os.Stat(value); err != nil || !info.Mode().IsRegular() { // a pipe would block its reader
		return errors.New("must be the path of a file on the server")
	}
	return nil
}

// checkSuccessor keeps the listeners by which servers reach each other where they are.
func (s *Settings) checkSuccessor(next *Settings) error {
	if s.rebinds(next) {
		return errors.New("a listener's address and protocol change only at a restart; add another instead")
	}
	for _, l := range s.listeners {
		if !l.control && l != s.interBrokerListener() {
			continue
		}
		now := next.listener(l.Name)
		if now == nil || now.advertised != l.advertised || !l.control && now != next.interBrokerListener() {
			return fmt.Errorf("servers reach each other on the listener %s, so it must keep its place in %s and %s",
				l.Name, listenersName, advertisedName)
		}
	}
	for _, l := range next.listeners {
		if l.control && s.listener(l.Name) == nil {
			return fmt.Errorf("the listener %s is the control plane's, and is added in the settings file", l.Name)
		}
	}
	return nil
}

func (s *Settings) interBrokerListener() *listener {
	if l := s.listener(strings.ToUpper(s.Get(interBrokerName) + s.Get(interBrokerProtocol))); l != nil {
		return l
	}
	return s.firstListener(false)
}
