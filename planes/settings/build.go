package settings

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// build checks the given settings and reads the files that they name.
func build(options Options, given map[string]string) (*Settings, error) {
	return (&Settings{options: options, given: given}).build()
}

func (s *Settings) build() (*Settings, error) {
	s.derived = make(map[string]string)
	for _, step := range []func() error{s.refuseKeys, s.findListeners, s.sortNames, s.parseRows, s.secureListeners} {
		if err := step(); err != nil {
			return nil, err
		}
	}
	return s, nil
}

func (s *Settings) givenNames() []string { return slices.Sorted(maps.Keys(s.given)) }

func (s *Settings) warn(format string, args ...any) {
	if warning := fmt.Sprintf(format, args...); !slices.Contains(s.warnings, warning) {
		s.warnings = append(s.warnings, warning)
	}
}

// blame names the setting that an error is about. It must not be a secret one.
func (s *Settings) blame(name string, err error) error {
	return fmt.Errorf("%s=%.200q: %w", name, s.Get(name), err)
}

// refuseKeys comes first, so that no later error or warning can quote a pasted private key.
func (s *Settings) refuseKeys() error {
	for _, name := range s.givenNames() {
		if !s.options.isSecret(name) && strings.Contains(s.given[name], "-----BEGIN") {
			return fmt.Errorf("%s holds PEM text; put that in a file, and give its path in %s or %s", name, keystoreName, truststoreName)
		}
	}
	return nil
}

// sortNames deals with every given name that is not in the table, or has nothing to apply to.
func (s *Settings) sortNames() error {
	for _, name := range s.givenNames() {
		var err error
		if own, ok := s.options.own(name); ok {
			err = s.admitOwn(own)
		} else if k, ok := parseKey(name); ok {
			err = s.checkScope(k)
		} else if isQuota(name) {
			err = s.addQuota(name)
		} else {
			err = s.unknown(name)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *Settings) admitOwn(own Setting) error {
	err := s.checkOwn(own)
	if err == nil || !own.Lenient {
		return err
	}
	s.warn("%v; the default is used instead", err)
	delete(s.given, own.Name)
	return nil
}

func (s *Settings) checkOwn(own Setting) error {
	if own.Check == nil {
		return nil
	}
	switch err := own.Check(s.given[own.Name]); {
	case err == nil:
		return nil
	case own.Secret:
		return fmt.Errorf("%s: %w", own.Name, err)
	default:
		return s.blame(own.Name, err)
	}
}

// checkScope catches a setting with nothing to apply to. If it is about security, whoever wrote it
// believes in a protection that they would not get.
func (s *Settings) checkScope(k key) error {
	name := k.String()
	reached := slices.DeleteFunc(slices.Clone(s.listeners), func(l *listener) bool {
		return k.listener != "" && k.listener != strings.ToLower(l.Name)
	})
	switch {
	case k.control && !s.options.hasControlPlane():
		s.ignore(name, "this program has no control plane")
	case k.is(confidential) && s.given[name] == "": // asks for nothing, whichever listener it names
	case k.is(security) && s.given[name] != "" && s.given[name] == s.checked[name]: // With may have closed its listener
	case len(reached) == 0 && k.is(security):
		return fmt.Errorf("%s cannot be honoured: no listener's name is %s in lower case", name, k.listener)
	case len(reached) == 0:
		s.ignore(name, "no listener's name is "+k.listener+" in lower case")
	case strings.EqualFold(s.given[name], k.row.fallback): // asks for nothing
	case k.is(needsTLS) && !slices.ContainsFunc(reached, (*listener).usesTLS):
		return fmt.Errorf("%s cannot be honoured: it applies to no SSL or SASL_SSL listener; see %s and %s", name, protocolName, listenersName)
	case k.is(needsSASL) && !slices.ContainsFunc(reached, (*listener).usesSASL):
		return fmt.Errorf("%s cannot be honoured: it applies to no SASL_SSL or SASL_PLAINTEXT listener; see %s and %s", name, protocolName, listenersName)
	case k.name == jaasName:
		return s.checkJAAS(k)
	}
	return nil
}

func (s *Settings) ignore(name, reason string) {
	s.ignored = append(s.ignored, name)
	s.warn("%.200s is ignored: %s", name, reason)
}

func (s *Settings) parseRows() error {
	for i := range table {
		r := &table[i]
		if err := parse(s, key{row: r}, r.server, s); err != nil {
			return err
		}
		for _, l := range s.listeners {
			k := s.keyFor(l, r.name)
			if k.listener == "" && r.plane != nil {
				continue // the bare name is the plane's limit
			}
			if err := parse(s, k, r.listener, l); err != nil {
				return err
			}
		}
	}
	if err := s.parseLimits(&s.data, false); err != nil || !s.options.hasControlPlane() {
		return err
	}
	return s.parseLimits(&s.control, true)
}

func parse[T any](s *Settings, k key, p parser[T], target *T) error {
	value := s.Get(k.String())
	if p == nil || (value == "" && k.row.fallback == "") {
		return nil
	}
	if err := p(target, value); err != nil {
		return s.blame(k.String(), err)
	}
	return nil
}

// keyFor returns the listener's own form of a setting if that was given, and else the bare one.
func (s *Settings) keyFor(l *listener, name string) key {
	k := key{row: rowNamed(name), listener: strings.ToLower(l.Name)}
	if _, given := s.given[k.String()]; !given {
		k.listener = ""
	}
	return k
}

func (s *Settings) parseLimits(l *limits, control bool) error {
	named := func(name string) key { return key{row: rowNamed(name), control: control} }
	budget, maxRequest := named(budgetName), named(maxRequestName).String()
	if s.Get(budget.String()) == "-1" {
		s.derived[budget.String()] = budget.fallback()
		s.warn("%s=-1 is taken as %s: memory is always bounded", budget, budget.fallback())
	}
	for _, r := range table {
		if err := parse(s, named(r.name), r.plane, l); err != nil {
			return err
		}
	}
	if _, given := s.given[maxRequest]; !given {
		l.MaxRequestBytes = min(100<<20, l.BudgetBytes/2)
		s.derived[maxRequest] = strconv.Itoa(l.MaxRequestBytes)
	}
	switch {
	case l.MaxRequestBytes > l.BudgetBytes:
		return s.blame(maxRequest, fmt.Errorf("must not exceed %s, which is %d", budget, l.BudgetBytes))
	case l.FailedLoginDelay >= l.IdleTimeout:
		return s.blame(named(idleName).String(), fmt.Errorf("must exceed %s, which is %d", named(failureDelayName), l.FailedLoginDelay.Milliseconds()))
	}
	return s.checkAdmission(l, control)
}

func (s *Settings) checkAdmission(l *limits, control bool) error {
	if l.MaxConnectionsPerAddress < 0 && len(l.AddressOverrides) == 0 {
		limit := key{row: rowNamed(perAddressName), control: control}
		overrides := key{row: rowNamed(overridesName), control: control}
		return s.blame(limit.String(), fmt.Errorf("would admit nobody without %s", overrides))
	}
	return nil
}
